#include "perdure/journal/embedded/blocks/bytes.hpp"

#include <xxhash.h>

#include <utility>

namespace perdure::detail::blocks {

void corrupt(std::string message) { throw StoreFailure(ErrorCode::Corrupt, std::move(message)); }

std::uint64_t hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace perdure::detail::blocks
