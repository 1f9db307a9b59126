// A backup from inside the running process.
#pragma once

#include <string>

#include "perdure/system/system.hpp"

namespace perdure::admin {

/// As `perdure journal backup`, on a thread of its own, while writes go on. `directory` is missing
/// or empty. Cancelled if the task is, and Stopped once the system is asked to stop. After any
/// error there is no journal in `directory` that was not there before.
Task<Result<void>> backUp(System& system, std::string directory);

}  // namespace perdure::admin
