#include "perdure/journal/embedded/blocks/salvage_scan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "perdure/core/detail/codec.hpp"
#include "perdure/core/record.hpp"
#include "perdure/journal/embedded/blocks/bookmark_table.hpp"
#include "perdure/journal/embedded/blocks/branches.hpp"
#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/purges.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/journal/embedded/blocks/whole_view.hpp"

namespace perdure::detail::blocks {
namespace {

struct LostEvent {
  PERDURE_RECORD("perdure.lost");
};

/// No generation of a store gives out this many numbers to one actor or tag.
constexpr std::uint64_t numbersPerGeneration = std::uint64_t{1} << 48;
constexpr std::uint64_t standInsPerChunk = 4096;
/// More runs than a block of the default size has room for.
constexpr std::uint16_t ordinalsTried = 2048;
/// No peer has this store, so deliveries wait until its real one is accepted again.
constexpr std::string_view lostPeerStore = "lost";

class SalvageScan {
 public:
  SalvageScan(KeyValueStore& store, std::string_view lostLedgerRecord, ArchiveSink& sink,
              const ProgressCallback& progress)
      : whole_(store), view_(whole_.view()), sink_(sink), progress_(progress) {
    standIns_.events = frameOf(schemaOf<LostEvent>().fingerprint(), encode(LostEvent()));
    standIns_.ledger = frameOf(0, lostLedgerRecord);
  }

  std::vector<Loss> run(std::span<const std::string> hiddenKeys) {
    for (const std::string& key : hiddenKeys) noteHidden(key);
    passLineage();
    passTypes();
    std::uint64_t actors = 0;
    whole_.forEachActor({}, [&](std::string_view key) {
      ++actors;
      findBrokenStreams(key);
    });
    if (!broken_.empty()) {
      scanAll(view_, Key(Table::Blocks), [this](const KeyValue& block) { findRuns(block); });
    }
    std::uint64_t done = 0;
    whole_.forEachActor({}, [&](std::string_view key) {
      passActor(key);
      if (progress_) progress_(++done, actors);
    });
    scanAll(view_, Key(Table::TagEnds),
            [this](const KeyValue& end) { passTag(end.key.substr(1)); });
    pass(sink_.finish());
    return std::move(losses_);
  }

 private:
  using Kind = Loss::Kind;
  struct SoundRun {
    std::uint64_t first = 0;
    RunPosition position = 0;
  };
  /// By their last numbers.
  using SoundRuns = std::map<std::uint64_t, SoundRun>;
  struct DamagedTag {
    /// The last positions of the lost pages.
    std::set<std::uint64_t> lostPages;
    /// The events that the other pages list.
    std::set<std::pair<std::string, std::uint64_t>> listed;
  };

  static std::string frameOf(std::uint64_t type, std::string_view payload) {
    std::string frame;
    const std::size_t start = beginRecord(frame, type);
    endRecord(frame.append(payload), start);
    return frame;
  }

  static void pass(const Result<void>& accepted) {
    if (!accepted) throw StoreFailure(accepted.error().code, accepted.error().message);
  }

  /// Joins it to the last loss if that ends just before it.
  void lose(Loss loss) {
    if (loss.kind == Kind::Events) lostEvents_[loss.actor][loss.last] = loss.first;
    const bool range = loss.kind == Kind::Events || loss.kind == Kind::TagPositions;
    if (range && !losses_.empty()) {
      Loss& before = losses_.back();
      if (before == Loss{loss.kind, loss.actor, loss.name, before.first, loss.first - 1}) {
        before.last = loss.last;
        return;
      }
    }
    losses_.push_back(std::move(loss));
  }

  bool isLost(std::string_view key, std::uint64_t number) const {
    const auto actor = lostEvents_.find(key);
    if (actor == lostEvents_.end()) return false;
    const auto range = actor->second.lower_bound(number);
    return range != actor->second.end() && range->second <= number;
  }

  void noteHidden(std::string_view key) {
    FieldReader fields(key);
    const auto table = fields.fixed<Table>();
    const auto rest = [&] { return std::string(fields.rest()); };
    if (table == Table::PurgePoints) return lose({Kind::PurgePoint, rest()});
    if (table == Table::Bookmarks) return lose({Kind::Bookmark, {}, rest()});
    if (table == Table::Types) {
      return lose({Kind::Type, {}, fmt::format("{:016x}", lastNumberOf(key))});
    }
    const bool ofTag = table == Table::BranchPoints && fields.fixed<Sequence>() == Sequence::Tag;
    const std::string name(takeSized(fields));
    if (table == Table::IndexUpdates) return lose({Kind::IndexEntries, name, rest()});
    if (table == Table::BranchPoints) {
      return lose({Kind::BranchPoint, ofTag ? "" : name, ofTag ? name : ""});
    }
    DamagedTag& tag = damagedTags_[name];
    tag.lostPages.insert(lastNumberOf(key));
    if (tag.lostPages.size() > 1) return;
    scanTag(view_, name, 0, [&](const TagEntry& entry) {
      tag.listed.emplace(entry.key, entry.number);
      return true;
    });
  }

  void passLineage() {
    const Lineage lineage = readFormat(view_).lineage;
    unreachedNumber_ = (lineage.current().number + 1) * numbersPerGeneration;
    pass(sink_.begin(lineage));
    forEachBranchPoint(view_, lineage,
                       [this](const BranchPoint& p) { pass(sink_.branchPoint(p)); });
    scanAll(view_, Key(Table::PeerStores), [this](const KeyValue& entry) {
      const std::string_view peer = entry.key.substr(1);
      const bool sound = bodyMatches(entry);
      if (!sound) lose({Kind::PeerStore, {}, std::string(peer)});
      pass(sink_.peerStore(peer, sound ? bodyOf(entry) : lostPeerStore));
    });
    forEachBookmark(view_, [this](std::string_view key, std::string_view value) {
      pass(sink_.bookmark(key, value));
    });
  }

  void passTypes() {
    const auto passOnce = [this](const Schema& type) {
      if (types_.insert(type.fingerprint()).second) pass(sink_.type(type));
    };
    scanAll(view_, Key(Table::Types), [&](const KeyValue& entry) { passOnce(typeIn(entry)); });
    passOnce(schemaOf<LostEvent>());
  }

  std::optional<ActorHead> headOf(std::string_view key) {
    return readUnlessDamaged([&] { return whole_.head(key); });
  }

  void findBrokenStreams(std::string_view key) {
    const std::optional<ActorHead> head = headOf(key);
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      const auto read = [&] { whole_.forEachChunk(key, *head, stream, 0, [](const Chunk&) {}); };
      if (head && !unlessDamaged(read)) broken_[{std::string(key), stream}];
    }
  }

  void findRuns(const KeyValue& block) {
    const std::uint64_t number = lastNumberOf(block.key);
    const auto keep = [this](const Run& run) {
      const auto stream = broken_.find({std::string(run.key), run.stream});
      if (stream == broken_.end() || run.count == 0 || !run.intact()) return;
      stream->second[run.last()] = {run.first, run.position};
    };
    if (unlessDamaged([&] { directory_.read(number, block.value); })) {
      std::ranges::for_each(directory_.runs(), keep);
      return;
    }
    for (std::uint16_t ordinal = 0; ordinal < ordinalsTried; ++ordinal) {
      unlessDamaged([&] { keep(findRun(block.value, positionOf(number, ordinal))); });
    }
  }

  void passActor(std::string_view key) {
    if (const std::optional<ActorHead> head = headOf(key)) {
      passContents(key, *head);
    } else {
      // Its records may be sound, but nothing says which of them are deleted, or which is the last.
      const std::uint64_t last = unreachedNumber_;
      lose({Kind::Head, std::string(key), {}, 0, last});
      pass(sink_.actor(ActorKey(key), {.last = {last, last}, .trimmed = {last - 1, last - 1}}));
      for (const Stream stream : {Stream::Events, Stream::Ledger}) passStandIns(stream, last, last);
    }
    forEachIndexOf(view_, key, [this](const IndexUpdate& update) { pass(sink_.indexed(update)); });
  }

  void passContents(std::string_view key, const ActorHead& head) {
    Head published = head.published(0);
    published.purged = purgePoint(view_, key, published.trimmed.events);
    for (std::uint64_t& number : published.snapshots) {
      if (number == 0 || isSoundSnapshot(key, number)) continue;
      lose({Kind::Snapshot, std::string(key), {}, number, number});
      number = 0;
    }
    std::ranges::sort(published.snapshots, std::greater());
    pass(sink_.actor(ActorKey(key), published));
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      if (const auto runs = broken_.find({std::string(key), stream}); runs != broken_.end()) {
        passBrokenStream(key, stream, head.streams[stream], runs->second);
      } else {
        whole_.forEachChunk(key, head, stream, 0,
                            [&](const Chunk& c) { passChunk(key, stream, c); });
      }
    }
    for (const std::uint64_t number : std::views::reverse(published.snapshots)) {
      if (number == 0) continue;
      whole_.forEachPart(key, number, [this](const SnapshotPart& p) { pass(sink_.snapshot(p)); });
    }
  }

  bool isSoundSnapshot(std::string_view key, std::uint64_t number) {
    return unlessDamaged([&] {
      whole_.forEachPart(key, number, [this](const SnapshotPart& part) {
        if (!types_.contains(part.type)) corrupt("its type has no description");
      });
    });
  }

  void passBrokenStream(std::string_view key, Stream stream, const StreamHead& head,
                        const SoundRuns& runs) {
    ChainReader chains(view_);
    for (std::uint64_t next = head.trimmed + 1; next <= head.last;) {
      const auto run = runs.lower_bound(next);
      if (run != runs.end() && run->second.first <= next) {
        const StreamHead end{.last = run->first, .tail = run->second.position};
        const Chunk chunk = chains.read(key, stream, end, next, head.last, archiveItemSize);
        passChunk(key, stream, chunk);
        next += chunk.count;
        continue;
      }
      const std::uint64_t last = run != runs.end() ? run->second.first - 1 : head.last;
      const Kind kind = stream == Stream::Events ? Kind::Events : Kind::LedgerRecords;
      lose({kind, std::string(key), {}, next, last});
      passStandIns(stream, next, last);
      next = last + 1;
    }
  }

  void passStandIns(Stream stream, std::uint64_t first, std::uint64_t last) {
    while (first <= last) {
      const auto count = static_cast<std::uint32_t>(std::min(last - first + 1, standInsPerChunk));
      Chunk chunk{first, count, {}, {{count, Timestamp()}}};
      for (std::uint32_t added = 0; added < count; ++added) chunk.frames += standIns_[stream];
      pass(sink_.records(stream, chunk));
      first += count;
    }
  }

  /// An event is lost with the description of its type, and loses a tag with its place in that.
  void passChunk(std::string_view key, Stream stream, const Chunk& chunk) {
    if (stream == Stream::Ledger) return pass(sink_.records(stream, chunk));
    Chunk kept{chunk.first, chunk.count, {}, chunk.stamps};
    std::string_view frames = chunk.frames;
    std::vector<std::string> tags;
    std::uint64_t number = chunk.first;
    for (RecordView event; takeRecord(frames, event); ++number) {
      if (!types_.contains(event.type)) {
        lose({Kind::Events, std::string(key), {}, number, number});
        kept.frames += standIns_.events;
        continue;
      }
      tags.clear();
      event.forEachTag([&](std::string_view tag) {
        const auto damaged = damagedTags_.find(tag);
        if (damaged == damagedTags_.end() ||
            damaged->second.listed.contains({std::string(key), number})) {
          tags.emplace_back(tag);
        }
      });
      const std::size_t start = beginRecord(kept.frames, event.type);
      endRecord(kept.frames.append(event.payload), start, tags);
    }
    pass(sink_.records(stream, kept));
  }

  void passTag(std::string_view name) {
    const std::string tag(name);
    const auto end = readUnlessDamaged([&] { return tagEnd(view_, tag); });
    if (!end) lose({Kind::TagEnd, {}, tag, 0, unreachedNumber_});
    pass(sink_.tag(tag, end.value_or(unreachedNumber_)));

    std::set<std::uint64_t> lostPages;
    if (damagedTags_.contains(tag)) lostPages.swap(damagedTags_[tag].lostPages);
    std::uint64_t reached = 0;
    const auto losePagesBefore = [&](std::uint64_t position) {
      for (; !lostPages.empty() && *lostPages.begin() < position;
           lostPages.erase(lostPages.begin())) {
        lose({Kind::TagPositions, {}, tag, reached + 1, *lostPages.begin()});
        reached = *lostPages.begin();
      }
    };
    PurgedPositionJoiner purged(sink_);
    scanTag(view_, tag, 0, [&](const TagEntry& entry) {
      losePagesBefore(entry.position);
      reached = entry.position;
      const auto fate = readUnlessDamaged([&] {
        return fateOf(view_, entry, [this](std::string_view key) {
          return whole_.head(key).streams.events.trimmed;
        });
      });
      if (!fate || (fate == EventFate::Live && isLost(entry.key, entry.number))) {
        lose({Kind::TagPositions, {}, tag, entry.position, entry.position});
      } else if (fate == EventFate::Purged) {
        pass(purged.add(entry.positions()));
      } else if (fate == EventFate::Live) {
        pass(purged.flush());
        pass(sink_.tagged(entry.position, ActorKey(entry.key), entry.number));
      }
      return true;
    });
    pass(purged.flush());
    losePagesBefore(unreachedNumber_);
  }

  WholeView whole_;
  ReadTransaction& view_;
  ArchiveSink& sink_;
  const ProgressCallback& progress_;
  PerStream<std::string> standIns_;
  std::uint64_t unreachedNumber_ = 0;
  BlockDirectory directory_;
  std::set<std::uint64_t> types_;
  std::map<std::pair<std::string, Stream>, SoundRuns> broken_;
  std::map<std::string, DamagedTag, std::less<>> damagedTags_;
  /// For each actor, the first number of each range by its last.
  std::map<std::string, std::map<std::uint64_t, std::uint64_t>, std::less<>> lostEvents_;
  std::vector<Loss> losses_;
};

}  // namespace

std::vector<Loss> scanWhatIsSound(KeyValueStore& store, std::span<const std::string> hiddenKeys,
                                  std::string_view lostLedgerRecord, ArchiveSink& sink,
                                  const ProgressCallback& progress) {
  return SalvageScan(store, lostLedgerRecord, sink, progress).run(hiddenKeys);
}

}  // namespace perdure::detail::blocks
