#include "perdure/journal/archive/archive_checker.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t maxStoreIdSize = 64;
/// Far beyond any real count, and within what every journal can store.
constexpr std::uint64_t maxArchiveNumber = std::uint64_t{1} << 62;

Result<void> demand(bool holds, std::string_view problem) {
  if (holds) return {};
  return fail(ErrorCode::Corrupt, std::string(problem));
}

std::uint64_t hashOfTagging(std::string_view tag, std::string_view key, std::uint64_t number) {
  return XXH3_64bits_withSeed(tag.data(), tag.size(),
                              XXH3_64bits_withSeed(key.data(), key.size(), number));
}

bool isPossible(const Head& head) {
  const auto [newer, older] = head.snapshots;
  for (const Stream stream : {Stream::Events, Stream::Ledger}) {
    if (head.trimmed[stream] > head.last[stream] || head.last[stream] > maxArchiveNumber) {
      return false;
    }
  }
  return head.last != PerStream<std::uint64_t>{} && head.wake >= atOnce &&
         newer <= head.last.events && (older == 0 || older < newer) &&
         head.purged <= head.trimmed.events &&
         (newer == 0 || (older != 0 ? older : newer) > head.purged);
}

}  // namespace

Result<void> ArchiveChecker::about(bool holds, std::string_view problem) const {
  if (holds) return {};
  return demand(false, fmt::format("{} has {}", toString(ActorKey(key_)), problem));
}

/// Also checks that the actor before is whole.
Result<void> ArchiveChecker::enter(Section section) {
  PERDURE_DO(demand(section_ != Section::Start && section_ != Section::End && section >= section_,
                    "an item is out of order"));
  section_ = section;
  return about(arrived_ == head_.last && head_.snapshots[0] == 0, "records or snapshots missing");
}

Result<void> ArchiveChecker::begin(const Lineage& lineage) {
  PERDURE_DO(demand(section_ == Section::Start, "an item is out of order"));
  PERDURE_DO(demand(!lineage.storeId.empty() && lineage.storeId.size() <= maxStoreIdSize,
                    "the store has no id"));
  for (const Branch& branch : lineage.branches) {
    PERDURE_DO(demand(branch.generation.number == ++generation_ && branch.generation.nonce != 0,
                      "a generation is malformed or out of order"));
  }
  section_ = Section::BranchPoints;
  return next_.begin(lineage);
}

Result<void> ArchiveChecker::branchPoint(const BranchPoint& point) {
  PERDURE_DO(enter(Section::BranchPoints));
  const auto sequenceOf = [](const BranchPoint& each) {
    return std::tuple(each.sequence, each.name.size(), each.name);
  };
  const bool follows = sequenceOf(point) == sequenceOf(point_)
                           ? point.generation > point_.generation && point.last > point_.last
                           : sequenceOf(point) > sequenceOf(point_);
  const bool named = point.sequence == Sequence::Actor
                         ? ActorKey(point.name).valid()
                         : point.sequence == Sequence::Tag && !point.name.empty() &&
                               point.name.size() <= maxTagSize;
  PERDURE_DO(demand(follows && named && point.generation < generation_ && point.last > 0 &&
                        point.last <= maxArchiveNumber,
                    "a branch point is malformed or out of order"));
  point_ = point;
  point_.name = pointName_.assign(point.name);
  return next_.branchPoint(point);
}

Result<void> ArchiveChecker::peerStore(std::string_view peer, std::string_view store) {
  PERDURE_DO(enter(Section::Peers));
  PERDURE_DO(demand((!peer_ || peer > *peer_) && checkPeerStore(peer, store).has_value(),
                    "the store of a peer is malformed or out of order"));
  peer_ = peer;
  return next_.peerStore(peer, store);
}

Result<void> ArchiveChecker::bookmark(std::string_view key, std::string_view value) {
  PERDURE_DO(enter(Section::Bookmarks));
  PERDURE_DO(demand(key > bookmark_ && checkBookmark(key, value).has_value(),
                    "a bookmark is malformed or out of order"));
  bookmark_ = key;
  return next_.bookmark(key, value);
}

Result<void> ArchiveChecker::type(const Schema& type) {
  PERDURE_DO(enter(Section::Types));
  PERDURE_DO(demand(types_.insert(type.fingerprint()).second, "a type is repeated"));
  return next_.type(type);
}

Result<void> ArchiveChecker::actor(ActorKey key, const Head& head) {
  PERDURE_DO(enter(Section::Actors));
  PERDURE_DO(demand(key.valid() && key.bytes() > key_, "an actor is malformed or out of order"));
  key_ = key.bytes();
  head_ = head;
  arrived_ = head.trimmed;
  index_.clear();
  PERDURE_DO(about(isPossible(head), "an impossible head"));
  return next_.actor(key, head);
}

Result<void> ArchiveChecker::checkEvent(const RecordView& event, std::uint64_t number) {
  PERDURE_DO(about(types_.contains(event.type), "an event whose type has no description"));
  std::vector<std::string_view> tags;
  for (std::string_view rest = event.tags; !rest.empty();) {
    const std::size_t size = static_cast<unsigned char>(rest[0]);
    const std::string_view tag = rest.substr(1, size);
    PERDURE_DO(about(size > 0 && tag.size() == size && tags.size() < maxTagsPerRecord &&
                         std::ranges::find(tags, tag) == tags.end(),
                     "an event with malformed tags"));
    tags.push_back(tag);
    tagBalance_ += hashOfTagging(tag, key_, number);
    rest.remove_prefix(1 + size);
  }
  return {};
}

Result<void> ArchiveChecker::records(Stream stream, const Chunk& chunk) {
  PERDURE_DO(demand(section_ == Section::Actors, "an item is out of order"));
  std::uint64_t& arrived = arrived_[stream];
  PERDURE_DO(about(chunk.first == arrived + 1 && chunk.count > 0 &&
                       chunk.count <= head_.last[stream] - arrived &&
                       (stream == Stream::Events || arrived_.events == head_.last.events),
                   "records out of order"));
  std::string_view frames = chunk.frames;
  RecordView record;
  for (const Chunk::Stamp& stamp : chunk.stamps) {
    PERDURE_DO(about(stamp.count > 0, "malformed records"));
    for (std::uint32_t taken = 0; taken < stamp.count; ++taken) {
      PERDURE_DO(about(takeRecord(frames, record) && record.payload.size() <= maxRecordSize &&
                           (stream == Stream::Events || record.tags.empty()),
                       "malformed records"));
      ++arrived;
      if (stream == Stream::Events) PERDURE_DO(checkEvent(record, arrived));
    }
  }
  PERDURE_DO(
      about(frames.empty() && arrived == chunk.first + chunk.count - 1, "malformed records"));
  return next_.records(stream, chunk);
}

Result<void> ArchiveChecker::snapshot(const SnapshotPart& part) {
  PERDURE_DO(demand(section_ == Section::Actors, "an item is out of order"));
  std::uint64_t& awaited = head_.snapshots[head_.snapshots[1] != 0 ? 1 : 0];
  if (nextPart_.offset == 0) nextPart_ = {awaited, part.type, part.size, 0, {}};
  PERDURE_DO(about(arrived_ == head_.last && awaited != 0 && part.number == awaited &&
                       part.type == nextPart_.type && part.size == nextPart_.size &&
                       part.offset == nextPart_.offset,
                   "a part of a snapshot out of order"));
  PERDURE_DO(about(types_.contains(part.type) && part.size <= maxSnapshotSize &&
                       part.bytes.size() <= std::min(part.size - part.offset, archiveItemSize) &&
                       (!part.bytes.empty() || part.size == 0),
                   "a malformed snapshot"));
  nextPart_.offset += part.bytes.size();
  if (nextPart_.offset == part.size) awaited = nextPart_.offset = 0;
  return next_.snapshot(part);
}

Result<void> ArchiveChecker::indexed(const IndexUpdate& update) {
  PERDURE_DO(demand(section_ == Section::Actors, "an item is out of order"));
  PERDURE_DO(enter(Section::Actors));
  PERDURE_DO(about(update.index > index_ && !update.keys.empty() &&
                       checkIndexUpdate(ActorKey(key_), update).has_value(),
                   "entries of an index that are malformed or out of order"));
  index_ = update.index;
  return next_.indexed(update);
}

Result<void> ArchiveChecker::tag(std::string_view tag, std::uint64_t lastPosition) {
  PERDURE_DO(enter(Section::Tags));
  PERDURE_DO(demand(tag > tag_ && tag.size() <= maxTagSize && lastPosition > 0 &&
                        lastPosition <= maxArchiveNumber,
                    "a tag is malformed or out of order"));
  tag_ = tag;
  position_ = 0;
  lastPosition_ = lastPosition;
  return next_.tag(tag, lastPosition);
}

Result<void> ArchiveChecker::tagged(std::uint64_t position, ActorKey key, std::uint64_t number) {
  PERDURE_DO(demand(
      section_ == Section::Tags && position > position_ && position <= lastPosition_ && key.valid(),
      "an entry of a tag is malformed or out of order"));
  position_ = position;
  tagBalance_ -= hashOfTagging(tag_, key.bytes(), number);
  return next_.tagged(position, key, number);
}

Result<void> ArchiveChecker::purged(PositionRange positions) {
  PERDURE_DO(demand(section_ == Section::Tags && positions.first > position_ &&
                        positions.first <= positions.last && positions.last <= lastPosition_,
                    "the purged positions of a tag are malformed or out of order"));
  position_ = positions.last;
  return next_.purged(positions);
}

Result<void> ArchiveChecker::finish() {
  PERDURE_DO(enter(Section::End));
  PERDURE_DO(demand(tagBalance_ == 0, "the tags do not list exactly the events that carry them"));
  return next_.finish();
}

}  // namespace perdure::detail
