// The branch points of a block store. See lineage.hpp.
#pragma once

#include <functional>
#include <string_view>

#include "perdure/journal/detail/lineage.hpp"
#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::blocks {

void putBranchPoint(Editor& editor, const BranchPoint& point);

/// Stores where the actors and tags stand as `generation` ends. It commits as it goes and leaves a
/// transaction open. If it is cut short, it has to be repeated before anything else is written.
void putBranchPoints(Editor& editor, std::uint64_t generation);

/// These two pass over the points that a `putBranchPoints` which was cut short has left.
void forEachBranchPoint(ReadTransaction& view, const Lineage& lineage,
                        const std::function<void(const BranchPoint&)>& visit);
Provenance readProvenance(ReadTransaction& view, const Lineage& lineage, Sequence sequence,
                          std::string_view name);

}  // namespace perdure::detail::blocks
