// The reads of a block store. Each is the Journal call of that name, blocking, and throws
// StoreFailure.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/shared_blocks.hpp"

namespace perdure::detail::blocks {

/// A transaction, with the heads of some actors as they go with it.
class HeadsView {
 public:
  HeadsView(SharedBlocks& shared, std::span<const std::string_view> keys);

  ReadTransaction& view() { return *view_; }
  /// Of `keys[index]`.
  ActorHead head(std::size_t index);
  Head published(std::size_t index, std::uint64_t epoch);
  /// Puts the heads that `head` had to search for in the shared cache.
  void cacheFound();

 private:
  struct Known {
    std::optional<ActorHead> head;
    bool deferred = false;
  };

  SharedBlocks& shared_;
  std::uint64_t version_ = 0;
  std::span<const std::string_view> keys_;
  std::vector<Known> known_;
  std::vector<std::size_t> found_;
  std::unique_ptr<ReadTransaction> view_;
};

/// These throw Invalid.
void checkKey(std::string_view key);
void checkTag(std::string_view tag);

Chunk read(SharedBlocks& shared, std::string_view key, Stream stream, std::uint64_t from,
           std::uint64_t to, std::size_t maxBytes);
Chunk readUnchecked(SharedBlocks& shared, std::string_view key, std::uint64_t number);
Snapshot loadSnapshot(SharedBlocks& shared, std::string_view key, std::uint64_t number);
std::vector<std::string> kinds(SharedBlocks& shared);
std::vector<std::string> names(SharedBlocks& shared, std::string_view kind, std::string_view after,
                               std::size_t limit);
std::vector<WakeEntry> wakeEntries(SharedBlocks& shared, std::string_view kind,
                                   const std::optional<WakeEntry>& after, std::size_t limit);
std::vector<TaggedEvent> readTag(SharedBlocks& shared, std::string_view tag, std::uint64_t after,
                                 std::size_t limit, bool skipDeleted);

}  // namespace perdure::detail::blocks
