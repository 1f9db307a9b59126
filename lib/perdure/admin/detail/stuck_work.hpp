#pragma once

#include <string>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

/// Everything that is stuck, in the whole cluster: what the engine knows, and runs, projections and
/// dead letters. A source that fails leaves a gap, and the others still count.
Task<StuckPage> findAllStuck(System& system, StuckQuery query);

/// `after` is the bytes of a `StuckList::next`.
Task<Result<StuckList>> listStuck(System& system, StuckQuery query, std::string after);

}  // namespace perdure::admin
