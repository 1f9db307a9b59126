// The writes of consecutive frames, which are applied to the store together.
//
// A window keeps in memory what its frames hold, so that nobody reads the log back but after a
// crash. It also knows where each of its actors' streams end, since the store does not yet.
//
// Writes are added before their frame is durable, because each is checked against the one before.
// Until `acknowledge` they are tentative: no reader waits for them, and `discardTentative` takes
// them out again.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/log/logged_write.hpp"

namespace perdure::detail::wal {

class Window {
 public:
  struct Actor {
    std::uint32_t keyOffset = 0;
    std::uint32_t keySize = 0;
    std::uint32_t writes = 0;
    /// Whether any of those has, or had, these.
    bool hasTags = false;
    bool hasOperations = false;
    /// Where its streams ended before this window, and where they end now.
    PerStream<std::uint64_t> before;
    PerStream<std::uint64_t> last;
  };
  struct Write {
    std::uint32_t offset = 0;
    /// An index into `actors`.
    std::uint32_t actor = 0;
  };

  /// Up to `capacity` bytes, it grows without copying.
  explicit Window(std::size_t capacity = 0);
  /// Keeps its memory.
  void clear();

  /// False, adding nothing, unless `write` follows the last of its actor in this window. Whether an
  /// actor's first write follows what came before the window is for the caller to check.
  bool add(const LoggedWrite& write, std::uint64_t keyHash);
  /// Makes `add` and `find` quick for a few keys.
  void prefetch(std::span<const std::uint64_t> keyHashes) const;

  /// The body of the next frame.
  std::string_view tentativeBytes() const {
    return std::string_view(bytes_).substr(acknowledged_.bytes);
  }
  /// The actors that have only tentative writes.
  std::span<const Actor> tentativeActors() const {
    return std::span(actors_).subspan(acknowledged_.actors);
  }
  void acknowledge() { acknowledged_ = {bytes_.size(), writes_.size(), actors_.size()}; }
  void discardTentative();

  /// These four leave out what is tentative.
  bool empty() const { return acknowledged_.writes == 0; }
  const Actor* find(std::string_view key, std::uint64_t keyHash) const;
  bool hasTags() const { return !tagged_.empty() && tagged_.front() < acknowledged_.writes; }
  bool hasOperations() const { return firstWithOperations_ < acknowledged_.writes; }

  std::size_t size() const { return bytes_.size(); }
  /// In the order of their first writes.
  std::span<const Actor> actors() const { return actors_; }
  /// In the order of the log.
  std::span<const Write> writes() const { return writes_; }
  /// The indexes of the writes that have tags.
  std::span<const std::uint32_t> tagged() const { return tagged_; }
  std::string_view keyOf(const Actor& actor) const {
    return {keys_.data() + actor.keyOffset, actor.keySize};
  }
  const char* bytesAt(std::uint32_t offset) const { return bytes_.data() + offset; }
  LoggedWrite writeAt(std::uint32_t offset) const;

 private:
  struct Slot {
    std::uint32_t hash = 0;
    /// One more than the index of its actor; 0 in an empty slot.
    std::uint32_t actor = 0;
  };
  struct Sizes {
    std::size_t bytes = 0;
    std::size_t writes = 0;
    std::size_t actors = 0;
  };

  static constexpr std::size_t none = ~std::size_t{0};

  std::size_t wrap(std::uint64_t index) const { return index & (slots_.size() - 1); }
  /// Where `key` is, or else the empty slot where it would go.
  std::size_t slotFor(std::string_view key, std::uint64_t keyHash) const;
  /// Lists the first `actors_.size()` actors anew, in `size` slots.
  void rehash(std::size_t size);

  std::string bytes_;
  /// Each actor's key once more, since `bytes_` is too large for the cache.
  std::string keys_;
  std::vector<Write> writes_;
  std::vector<Actor> actors_;
  std::vector<std::uint32_t> tagged_;
  /// The index of a write, or `none`.
  std::size_t firstWithOperations_ = none;
  /// Probed linearly. Its size is a power of two, and it is at most half full.
  std::vector<Slot> slots_;
  Sizes acknowledged_;
};

}  // namespace perdure::detail::wal
