// The deliveries and timers of actors that the program does not host, as after a deploy that has
// dropped or renamed a kind. Nothing loads those actors, so nothing in memory knows of their work.
#pragma once

#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

/// Up to 100 actors of each such kind, as they were at most `storeLookLife` ago.
Task<Result<std::vector<Stuck>>> findUnhostedWork(System& system);

}  // namespace perdure::admin
