#include "perdure/journal/embedded/options.hpp"

#include <algorithm>
#include <limits>

namespace perdure::detail {

std::uint64_t BlockJournalOptions::reserve() const {
  return reserveBytes.value_or(std::max(maxBytes / 8, std::uint64_t{4} << 20));
}

std::uint64_t BlockJournalOptions::capacity() const {
  return maxBytes + std::min(reserve(), std::numeric_limits<std::uint64_t>::max() - maxBytes);
}

}  // namespace perdure::detail
