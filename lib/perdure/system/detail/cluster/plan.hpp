#pragma once

#include <string_view>
#include <vector>

#include "perdure/journal/detail/leases.hpp"

namespace perdure::detail {

/// The node that should hold each partition, as views of the names in `view`, which has a node.
///
/// The nodes that have an address get equal shares, and keep as much as they can of what they hold.
/// If none has one, the node that holds most gets all. Nodes that see the same view agree.
std::vector<std::string_view> planOwners(const LeaseView& view);

}  // namespace perdure::detail
