#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>

#include "perdure/journal/archive/archive.hpp"

namespace perdure::detail {

/// Passes items on to another sink for as long as they are in order and agree with each other, as
/// a sink that restores needs them to. Otherwise Corrupt. Its memory grows only with the types.
class ArchiveChecker final : public ArchiveSink {
 public:
  explicit ArchiveChecker(ArchiveSink& next) : next_(next) {}

  Result<void> begin(const Lineage& lineage) override;
  Result<void> branchPoint(const BranchPoint& point) override;
  Result<void> peerStore(std::string_view peer, std::string_view store) override;
  Result<void> bookmark(std::string_view key, std::string_view value) override;
  Result<void> type(const Schema& type) override;
  Result<void> actor(ActorKey key, const Head& head) override;
  Result<void> records(Stream stream, const Chunk& chunk) override;
  Result<void> snapshot(const SnapshotPart& part) override;
  Result<void> indexed(const IndexUpdate& update) override;
  Result<void> tag(std::string_view tag, std::uint64_t lastPosition) override;
  Result<void> tagged(std::uint64_t position, ActorKey key, std::uint64_t number) override;
  Result<void> purged(PositionRange positions) override;
  Result<void> finish() override;

 private:
  enum class Section : std::uint8_t {
    Start,
    BranchPoints,
    Peers,
    Bookmarks,
    Types,
    Actors,
    Tags,
    End
  };

  Result<void> enter(Section section);
  Result<void> checkEvent(const RecordView& event, std::uint64_t number);
  Result<void> about(bool holds, std::string_view problem) const;

  ArchiveSink& next_;
  Section section_ = Section::Start;
  std::unordered_set<std::uint64_t> types_;

  std::uint64_t generation_ = 0;
  /// The last branch point, whose name is `pointName_`.
  BranchPoint point_;
  std::string pointName_;
  std::optional<std::string> peer_;
  std::string bookmark_;

  std::string key_;
  /// The actor's head, without the snapshots that have arrived whole.
  Head head_;
  PerStream<std::uint64_t> arrived_;
  /// What the next part must be like, if its offset is not 0.
  SnapshotPart nextPart_;
  /// The last index that the actor was in.
  std::string index_;

  std::string tag_;
  std::uint64_t position_ = 0;
  std::uint64_t lastPosition_ = 0;
  /// The sum of a hash of each tag on each event, less the same for each entry of the tags.
  std::uint64_t tagBalance_ = 0;
};

}  // namespace perdure::detail
