// Stored heads that were looked up a moment ago.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// An actor that loads needs its head to recover, to read its records and to write, and in a large
/// store each search is a string of cache misses. A key may push out another at any time.
class HeadCache {
 public:
  std::optional<ActorHead> find(std::string_view key) const;
  void put(std::string_view key, const ActorHead& head);
  void erase(std::string_view key);
  void clear() { slots_.clear(); }

 private:
  struct Slot {
    std::string key;
    ActorHead head;
  };

  std::size_t indexOf(std::string_view key) const { return hash(key) & (slots_.size() - 1); }

  /// Its size is 0 or a power of two.
  std::vector<Slot> slots_;
  std::size_t putsSinceGrowing_ = 0;
};

}  // namespace perdure::detail::blocks
