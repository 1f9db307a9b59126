#include "perdure/system/detail/memory_budget.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace perdure::detail {

std::size_t usableMemory(const std::filesystem::path& root) {
  auto least = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. Version 2 has one line, with no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    const char* file = controllers.empty() ? "memory.max" : "memory.limit_in_bytes";
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      std::size_t limit = 0;
      if (std::ifstream(root / "sys/fs/cgroup" / controllers / group / file) >> limit) {
        least = std::min(least, limit);
      }
      if (group.empty()) break;
    }
  }
  return least;
}

// The rest is for actors' states and the page cache. A backlog beyond a gibibyte for a thread adds
// only delay.
std::size_t defaultMemoryBudget(unsigned threads, std::size_t usable) {
  return std::min(usable / 4, std::size_t{threads} << 30);
}

}  // namespace perdure::detail
