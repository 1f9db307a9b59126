// Memory in huge pages, for the pool's blocks.
//
// With ten thousand requests in flight, their frames and envelopes cover more small pages than the
// processor can translate at once, and in a virtual machine each such miss is a long walk
// (`persist-many`, `deliver`). The arena is one region for the process. It is never given back, so
// it is small, and a block keeps its size class for good.
#pragma once

#include <cstddef>
#include <span>

#include "perdure/runtime/detail/pool.hpp"

namespace perdure::detail::arena {

inline constexpr std::size_t hugePageSize = std::size_t{2} << 20;

/// All of these work from any thread. This one is empty once the arena is used up.
std::span<char> takePage();
bool holds(const void* block);
/// For a block of the arena that no thread's list has room for.
void giveBack(void* block, std::size_t itsClass);
/// All that were given back, as a chain.
FreeList::Block* takeGivenBack(std::size_t itsClass);

}  // namespace perdure::detail::arena
