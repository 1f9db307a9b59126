// Hints to the processor. They change no result, and may name memory that is not ours.
#pragma once

#include <cstddef>
#include <cstdint>

namespace perdure::detail {

/// Starts loading the `size` bytes that begin `offset` bytes after `start`.
[[gnu::always_inline]] inline void prefetch(const void* start, std::size_t size,
                                            std::ptrdiff_t offset = 0) {
  constexpr std::size_t cacheLine = 64;
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(start) + offset;
  for (std::size_t done = 0; done < size; done += cacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + done));
  }
  __builtin_prefetch(reinterpret_cast<const void*>(first + size - 1));
}

/// For a loop that goes through a buffer which another thread has used, in steps of about `step`.
[[gnu::always_inline]] inline void prefetchAhead(const void* place, std::size_t step) {
  constexpr std::ptrdiff_t lead = 1536;
  prefetch(place, step, lead);
}

}  // namespace perdure::detail
