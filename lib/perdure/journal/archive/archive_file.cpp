#include "perdure/journal/archive/archive_file.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <array>
#include <utility>
#include <vector>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/record.hpp"
#include "perdure/journal/archive/archive_checker.hpp"

namespace perdure::detail {
namespace archive {
namespace {

constexpr std::array<char, 8> magic{'P', 'E', 'R', 'D', 'U', 'R', 'E', 'X'};
constexpr std::uint32_t formatVersion = 2;
/// Version 1 has no lineage: its Begin holds the store's id alone.
constexpr std::uint32_t oldestVersion = 1;
constexpr std::size_t maxItemSize = maxRecordSize + 4 * archiveItemSize;

struct FileHeader {
  std::array<char, 8> magic{};
  std::uint32_t version = 0;
  std::uint32_t features = 0;
};

enum class Kind : std::uint32_t {
  Begin = 1,
  Type,
  Actor,
  Records,
  Snapshot,
  Tag,
  Tagged,
  Finish,
  BranchPoint,
  PeerStore,
  Bookmark,
  Indexed,
  Purged
};

struct ItemHeader {
  Kind kind{};
  std::uint32_t size = 0;
  std::uint64_t checksum = 0;
};

// The body of Type is the description. That of Finish is empty.

struct BranchItem {
  std::uint64_t nonce = 0;
  Timestamp time;
  PERDURE_RECORD("perdure.archive.branch", nonce, time);
};

struct BeginItem {
  std::string storeId;
  std::vector<BranchItem> branches;
  PERDURE_RECORD("perdure.archive.begin", storeId, branches);
};

struct BranchPointItem {
  bool ofTag = false;
  std::string name;
  std::uint64_t generation = 0;
  std::uint64_t last = 0;
  PERDURE_RECORD("perdure.archive.branch_point", ofTag, name, generation, last);
};

struct PeerStoreItem {
  std::string peer;
  std::string store;
  PERDURE_RECORD("perdure.archive.peer_store", peer, store);
};

struct BookmarkItem {
  std::string key;
  std::string value;
  PERDURE_RECORD("perdure.archive.bookmark", key, value);
};

struct ActorItem {
  std::string key;
  std::uint64_t lastEvent = 0;
  std::uint64_t lastLedger = 0;
  std::uint64_t trimmedEvents = 0;
  std::uint64_t trimmedLedger = 0;
  Timestamp wake;
  std::array<std::uint64_t, 2> snapshots{};
  std::uint64_t purged = 0;
  PERDURE_RECORD("perdure.archive.actor", key, lastEvent, lastLedger, trimmedEvents, trimmedLedger,
                 wake, snapshots, purged);
};

struct RecordsItem {
  bool ledger = false;
  std::uint64_t first = 0;
  std::vector<std::uint32_t> counts;
  std::vector<Timestamp> times;
  std::string frames;
  PERDURE_RECORD("perdure.archive.records", ledger, first, counts, times, frames);
};

struct SnapshotItem {
  std::uint64_t number = 0;
  std::uint64_t type = 0;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  std::string bytes;
  PERDURE_RECORD("perdure.archive.snapshot", number, type, size, offset, bytes);
};

struct IndexedItem {
  std::string index;
  std::vector<std::string> keys;
  std::string value;
  PERDURE_RECORD("perdure.archive.indexed", index, keys, value);
};

struct TagItem {
  std::string tag;
  std::uint64_t lastPosition = 0;
  PERDURE_RECORD("perdure.archive.tag", tag, lastPosition);
};

struct TaggedItem {
  std::uint64_t position = 0;
  std::string key;
  std::uint64_t number = 0;
  PERDURE_RECORD("perdure.archive.tagged", position, key, number);
};

struct PurgedItem {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  PERDURE_RECORD("perdure.archive.purged", first, last);
};

/// Each builds on the one before, so an item that is dropped, repeated or moved is noticed too.
std::uint64_t checksumAfter(std::uint64_t previous, Kind kind, std::string_view body) {
  return XXH3_64bits_withSeed(body.data(), body.size(),
                              previous + static_cast<std::uint32_t>(kind));
}

template <class Header>
std::span<char> bytesOf(Header& header) {
  return {reinterpret_cast<char*>(&header), sizeof header};
}

class Writer final : public ArchiveSink {
 public:
  explicit Writer(std::function<Result<void>(std::string_view)> write) : write_(std::move(write)) {}

  Result<void> begin(const Lineage& lineage) override {
    PERDURE_DO(putHeader(FileHeader{magic, formatVersion, 0}));
    BeginItem item{lineage.storeId, {}};
    for (const auto& [generation, time] : lineage.branches)
      item.branches.push_back({generation.nonce, time});
    return put(Kind::Begin, encode(item));
  }
  Result<void> branchPoint(const BranchPoint& point) override {
    return put(Kind::BranchPoint,
               encode(BranchPointItem{point.sequence == Sequence::Tag, std::string(point.name),
                                      point.generation, point.last}));
  }
  Result<void> peerStore(std::string_view peer, std::string_view store) override {
    return put(Kind::PeerStore, encode(PeerStoreItem{std::string(peer), std::string(store)}));
  }
  Result<void> bookmark(std::string_view key, std::string_view value) override {
    return put(Kind::Bookmark, encode(BookmarkItem{std::string(key), std::string(value)}));
  }
  Result<void> type(const Schema& type) override { return put(Kind::Type, type.description()); }
  Result<void> actor(ActorKey key, const Head& head) override {
    return put(Kind::Actor,
               encode(ActorItem{std::string(key.bytes()), head.last.events, head.last.ledger,
                                head.trimmed.events, head.trimmed.ledger, head.wake, head.snapshots,
                                head.purged}));
  }

  /// A chunk may be of any size, but an item may not.
  Result<void> records(Stream stream, const Chunk& chunk) override {
    RecordsItem item{stream == Stream::Ledger, chunk.first, {}, {}, {}};
    std::uint64_t next = chunk.first;
    std::string_view rest = chunk.frames;
    for (const auto& [count, time] : chunk.stamps) {
      for (std::uint32_t taken = 0; taken < count; ++taken, ++next) {
        if (item.frames.size() >= archiveItemSize) {
          PERDURE_DO(put(Kind::Records, encode(item)));
          item = {item.ledger, next, {}, {}, {}};
        }
        if (item.times.empty() || item.times.back() != time) {
          item.times.push_back(time);
          item.counts.push_back(0);
        }
        ++item.counts.back();
        const char* start = rest.data();
        RecordView record;
        takeRecord(rest, record);
        item.frames.append(start, rest.data());
      }
    }
    return put(Kind::Records, encode(item));
  }

  Result<void> snapshot(const SnapshotPart& part) override {
    return put(Kind::Snapshot, encode(SnapshotItem{part.number, part.type, part.size, part.offset,
                                                   std::string(part.bytes)}));
  }
  Result<void> indexed(const IndexUpdate& update) override {
    return put(Kind::Indexed, encode(IndexedItem{std::string(update.index),
                                                 {update.keys.begin(), update.keys.end()},
                                                 std::string(update.value)}));
  }
  Result<void> tag(std::string_view tag, std::uint64_t lastPosition) override {
    return put(Kind::Tag, encode(TagItem{std::string(tag), lastPosition}));
  }
  Result<void> tagged(std::uint64_t position, ActorKey key, std::uint64_t number) override {
    return put(Kind::Tagged, encode(TaggedItem{position, std::string(key.bytes()), number}));
  }
  Result<void> purged(PositionRange positions) override {
    return put(Kind::Purged, encode(PurgedItem{positions.first, positions.last}));
  }
  Result<void> finish() override { return put(Kind::Finish, ""); }

 private:
  template <class Header>
  Result<void> putHeader(Header header) {
    return write_({bytesOf(header).data(), sizeof header});
  }

  Result<void> put(Kind kind, std::string_view body) {
    checksum_ = checksumAfter(checksum_, kind, body);
    PERDURE_DO(putHeader(ItemHeader{kind, static_cast<std::uint32_t>(body.size()), checksum_}));
    return write_(body);
  }

  std::function<Result<void>(std::string_view)> write_;
  std::uint64_t checksum_ = 0;
};

class Reader {
 public:
  Reader(const std::function<Result<std::size_t>(std::span<char>)>& read, ArchiveSink& sink)
      : read_(read), checker_(sink) {}

  Result<void> run() {
    Result<void> outcome = readFileHeader();
    while (outcome && !finished_) outcome = readItem();
    if (outcome || outcome.error().code != ErrorCode::Corrupt) return outcome;
    return fail(ErrorCode::Corrupt, fmt::format("the export is damaged at byte {} (item {}): {}",
                                                itemStart_, items_, outcome.error().message));
  }

 private:
  Result<void> fill(std::span<char> buffer) {
    PERDURE_GET(const std::size_t count, read_(buffer));
    position_ += count;
    if (count == buffer.size()) return {};
    return fail(ErrorCode::Corrupt, fmt::format("it is cut off after {} bytes", position_));
  }

  Result<void> readFileHeader() {
    FileHeader header;
    PERDURE_DO(fill(bytesOf(header)));
    if (header.magic != magic) {
      return fail(ErrorCode::Corrupt, "it does not begin as a file of `perdure journal export`");
    }
    version_ = header.version;
    if (version_ >= oldestVersion && version_ <= formatVersion && header.features == 0) return {};
    return fail(
        ErrorCode::Invalid,
        fmt::format("the export has format version {} and features {:#x} at byte {}, but "
                    "this program knows up to version {} without features: use a newer Perdure",
                    header.version, header.features, magic.size(), formatVersion));
  }

  Result<void> readItem() {
    itemStart_ = position_;
    ++items_;
    ItemHeader header;
    PERDURE_DO(fill(bytesOf(header)));
    if (header.size > maxItemSize) return fail(ErrorCode::Corrupt, "an item's size is impossible");
    body_.resize(header.size);
    PERDURE_DO(fill(body_));
    checksum_ = checksumAfter(checksum_, header.kind, body_);
    if (checksum_ != header.checksum) return fail(ErrorCode::Corrupt, "a checksum does not match");
    return pass(header.kind);
  }

  Result<void> pass(Kind kind) {
    switch (kind) {
      case Kind::Begin:
        return passBegin();
      case Kind::BranchPoint: {
        PERDURE_GET(const auto item, decode<BranchPointItem>(body_));
        return checker_.branchPoint(
            {item.ofTag ? Sequence::Tag : Sequence::Actor, item.name, item.generation, item.last});
      }
      case Kind::PeerStore: {
        PERDURE_GET(const auto item, decode<PeerStoreItem>(body_));
        return checker_.peerStore(item.peer, item.store);
      }
      case Kind::Bookmark: {
        PERDURE_GET(const auto item, decode<BookmarkItem>(body_));
        return checker_.bookmark(item.key, item.value);
      }
      case Kind::Type: {
        PERDURE_GET(const Schema* type, Schema::intern(body_));
        return checker_.type(*type);
      }
      case Kind::Actor: {
        PERDURE_GET(const auto item, decode<ActorItem>(body_));
        return checker_.actor(ActorKey(item.key), {0,
                                                   {item.lastEvent, item.lastLedger},
                                                   {item.trimmedEvents, item.trimmedLedger},
                                                   item.wake,
                                                   item.snapshots,
                                                   item.purged});
      }
      case Kind::Records:
        return passRecords();
      case Kind::Snapshot: {
        PERDURE_GET(const auto item, decode<SnapshotItem>(body_));
        return checker_.snapshot({item.number, item.type, item.size, item.offset, item.bytes});
      }
      case Kind::Indexed: {
        PERDURE_GET(const auto item, decode<IndexedItem>(body_));
        return checker_.indexed({item.index, {item.keys.begin(), item.keys.end()}, item.value});
      }
      case Kind::Tag: {
        PERDURE_GET(const auto item, decode<TagItem>(body_));
        return checker_.tag(item.tag, item.lastPosition);
      }
      case Kind::Tagged: {
        PERDURE_GET(const auto item, decode<TaggedItem>(body_));
        return checker_.tagged(item.position, ActorKey(item.key), item.number);
      }
      case Kind::Purged: {
        PERDURE_GET(const auto item, decode<PurgedItem>(body_));
        return checker_.purged({item.first, item.last});
      }
      case Kind::Finish:
        return passFinish();
    }
    return fail(ErrorCode::Corrupt, "an item is of an unknown kind");
  }

  Result<void> passBegin() {
    if (version_ == oldestVersion) return checker_.begin({body_});
    PERDURE_GET(const auto item, decode<BeginItem>(body_));
    Lineage lineage{item.storeId};
    for (const auto& [nonce, time] : item.branches) {
      lineage.branches.push_back({{lineage.branches.size() + 1, nonce}, time});
    }
    return checker_.begin(lineage);
  }

  Result<void> passRecords() {
    PERDURE_GET(auto item, decode<RecordsItem>(body_));
    if (item.counts.size() != item.times.size()) {
      return fail(ErrorCode::Corrupt, "the times of some records are malformed");
    }
    Chunk chunk{item.first, 0, std::move(item.frames), {}};
    for (std::size_t index = 0; index < item.counts.size(); ++index) {
      chunk.stamps.push_back({item.counts[index], item.times[index]});
      chunk.count += item.counts[index];
    }
    return checker_.records(item.ledger ? Stream::Ledger : Stream::Events, chunk);
  }

  Result<void> passFinish() {
    char extra = 0;
    PERDURE_GET(const std::size_t more, read_({&extra, 1}));
    if (more != 0) return fail(ErrorCode::Corrupt, "more bytes follow its last item");
    finished_ = true;
    return checker_.finish();
  }

  const std::function<Result<std::size_t>(std::span<char>)>& read_;
  ArchiveChecker checker_;
  std::uint32_t version_ = 0;
  std::string body_;
  std::uint64_t checksum_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t itemStart_ = 0;
  std::uint64_t items_ = 0;
  bool finished_ = false;
};

}  // namespace
}  // namespace archive

std::unique_ptr<ArchiveSink> makeArchiveWriter(
    std::function<Result<void>(std::string_view)> write) {
  return std::make_unique<archive::Writer>(std::move(write));
}

Result<void> readArchive(const std::function<Result<std::size_t>(std::span<char>)>& read,
                         ArchiveSink& sink) {
  return archive::Reader(read, sink).run();
}

}  // namespace perdure::detail
