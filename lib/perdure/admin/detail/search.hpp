#pragma once

#include <cstddef>
#include <string>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

/// What has an id or a name that is `text`, and then what has one that starts with it. "kind/id"
/// looks within that kind too. It loads no entity.
Task<Result<Page<Item>>> search(System& system, std::string text, std::size_t limit);

}  // namespace perdure::admin
