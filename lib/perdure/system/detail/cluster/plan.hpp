#pragma once

#include <string_view>
#include <vector>

#include "perdure/journal/detail/leases.hpp"

namespace perdure::detail {

/// The name of the node that should hold each partition. The names point into `view`, which must
/// list at least one node.
///
/// The nodes that have an address get equal shares, and keep as much as they can of what they hold.
/// If none has one, the node that holds most gets all. Nodes that see the same view agree.
std::vector<std::string_view> planOwners(const LeaseView& view);

}  // namespace perdure::detail
