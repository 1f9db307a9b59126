#pragma once

#include <chrono>

#pragma GCC visibility push(default)

namespace perdure {

using Duration = std::chrono::nanoseconds;
/// A moment on the wall clock.
using Timestamp = std::chrono::sys_time<std::chrono::microseconds>;

}  // namespace perdure

#pragma GCC visibility pop
