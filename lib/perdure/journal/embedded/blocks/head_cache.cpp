#include "perdure/journal/embedded/blocks/head_cache.hpp"

#include <algorithm>

namespace perdure::detail::blocks {
namespace {

/// The cache grows with use, from the first size to the second. A larger one takes more memory, and
/// keeps a head for longer between an actor's recovery and its first write (`scale`).
constexpr std::size_t fewestCachedHeads = 8;
constexpr std::size_t mostCachedHeads = std::size_t{32} << 10;

}  // namespace

std::optional<ActorHead> HeadCache::find(std::string_view key) const {
  if (slots_.empty()) return std::nullopt;
  const Slot& slot = slots_[indexOf(key)];
  return !key.empty() && slot.key == key ? std::optional(slot.head) : std::nullopt;
}

void HeadCache::put(std::string_view key, const ActorHead& head) {
  if (++putsSinceGrowing_ > slots_.size() && slots_.size() < mostCachedHeads) {
    slots_.assign(std::max(fewestCachedHeads, 4 * slots_.size()), {});
    putsSinceGrowing_ = 0;
  }
  Slot& slot = slots_[indexOf(key)];
  slot.key = key;
  slot.head = head;
}

void HeadCache::erase(std::string_view key) {
  if (slots_.empty()) return;
  if (Slot& slot = slots_[indexOf(key)]; slot.key == key) slot.key.clear();
}

}  // namespace perdure::detail::blocks
