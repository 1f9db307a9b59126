#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace perdure {

/// 64 random bits, which a simulation's seed decides. They are not fit for secrets. Call it on a
/// scheduler's thread.
std::uint64_t randomNumber();

}  // namespace perdure

#pragma GCC visibility pop
