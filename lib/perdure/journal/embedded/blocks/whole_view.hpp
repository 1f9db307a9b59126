#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/blocks/recent_heads.hpp"

namespace perdure::detail::blocks {

/// All of a store in one transaction, with heads of its own, for the tools that go through it.
class WholeView {
 public:
  explicit WholeView(KeyValueStore& store);

  ReadTransaction& view() { return *view_; }
  const RecentHeads& recentHeads() const { return heads_; }
  ActorHead head(std::string_view key) { return heads_.current(*view_, key); }
  /// The keys that start with `prefix`, sorted.
  void forEachActor(std::string_view prefix, const std::function<void(std::string_view)>& visit);
  /// The records of one stream after `after`, but for those that are deleted.
  void forEachChunk(std::string_view key, const ActorHead& head, Stream stream, std::uint64_t after,
                    const std::function<void(const Chunk&)>& visit);
  /// The parts of a snapshot that a head names. Its errors name the snapshot.
  void forEachPart(std::string_view key, std::uint64_t number,
                   const std::function<void(const SnapshotPart&)>& visit);

 private:
  std::unique_ptr<ReadTransaction> view_;
  RecentHeads heads_;
};

}  // namespace perdure::detail::blocks
