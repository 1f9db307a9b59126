#include "perdure/journal/detail/leases.hpp"

#include <xxhash.h>

namespace perdure::detail {

std::uint32_t partitionOf(ActorKey key, std::uint32_t count) {
  return static_cast<std::uint32_t>(XXH3_64bits(key.bytes().data(), key.bytes().size()) % count);
}

}  // namespace perdure::detail
