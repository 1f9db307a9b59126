// The default of `Limits::memory`.
#pragma once

#include <cstddef>
#include <filesystem>

namespace perdure::detail {

/// The machine's memory, or less if a cgroup of this process, or one above it, has a limit. `root`
/// holds proc/ and sys/.
std::size_t usableMemory(const std::filesystem::path& root = "/");

std::size_t defaultMemoryBudget(unsigned threads, std::size_t usable);

}  // namespace perdure::detail
