#pragma once

#include <string>

#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// Starts `task`, which sends something to `destination`, on this scheduler. It outlives the
/// calling task and is not cancelled with it, so it must own all that it uses. A shutdown waits for
/// it as it does for a handler.
///
/// Inside an actor, its output passes that actor's gate, the actor's stop waits for it, and a
/// restart ends it.
///
/// If it fails, throws or is destroyed before its end, `Options::onDeadLetter` hears of that.
void detach(std::string destination, Task<Result<void>> task);

}  // namespace perdure

#pragma GCC visibility pop
