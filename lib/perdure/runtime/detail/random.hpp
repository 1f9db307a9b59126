#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail {

/// xoshiro256++ (Blackman and Vigna). Unlike <random>'s distributions, it gives the same numbers
/// with every standard library, which replaying a seed needs.
class Random {
 public:
  explicit Random(Platform& platform) {
    for (std::uint64_t& word : state_) word = platform.entropy();
  }
  explicit Random(std::uint64_t seed) {
    for (std::uint64_t& word : state_) {  // splitmix64
      word = seed += 0x9e3779b97f4a7c15;
      word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
      word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
      word ^= word >> 31;
    }
  }

  std::uint64_t next() {
    auto& [a, b, c, d] = state_;
    const std::uint64_t result = std::rotl(a + d, 23) + a;
    const std::uint64_t shifted = b << 17;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = std::rotl(d, 45);
    return result;
  }

  /// In [0, bound), or 0.
  std::uint64_t below(std::uint64_t bound) { return bound == 0 ? 0 : next() % bound; }
  /// `delay` lengthened by up to a quarter.
  Duration jitter(Duration delay) { return delay + Duration(below(delay.count() / 4)); }

 private:
  std::array<std::uint64_t, 4> state_{};
};

}  // namespace perdure::detail
