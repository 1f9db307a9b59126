// Hints to the processor. They change no result, and may name memory that is not ours.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace perdure::detail {

inline constexpr std::size_t cacheLine = 64;

/// Starts loading the cache line that holds `place`. It goes to the second level, which can wait
/// for more lines at once than the first.
[[gnu::always_inline]] inline void prefetch(const void* place) {
  __builtin_prefetch(place, 0, 2);
  // g++ takes a function that only prefetches to have no effect, and drops the calls to it.
  asm volatile("");
}

/// Starts loading the `size` bytes that begin `offset` bytes after `start`.
[[gnu::always_inline]] inline void prefetch(const void* start, std::size_t size,
                                            std::ptrdiff_t offset = 0) {
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(start) + offset;
  for (std::size_t done = 0; done < size; done += cacheLine) {
    prefetch(reinterpret_cast<const void*>(first + done));
  }
  prefetch(reinterpret_cast<const void*>(first + size - 1));
}

/// For a loop that goes through a buffer which another thread has used, in steps of about `step`.
[[gnu::always_inline]] inline void prefetchAhead(const void* place, std::size_t step) {
  constexpr std::ptrdiff_t lead = 1536;
  prefetch(place, step, lead);
}

}  // namespace perdure::detail

#pragma GCC visibility pop
