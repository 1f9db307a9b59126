#include "perdure/journal/embedded/blocks/verify.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "perdure/core/detail/text.hpp"
#include "perdure/journal/embedded/blocks/indexes.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/journal/embedded/blocks/whole_view.hpp"

namespace perdure::detail::blocks {
namespace {

/// It reads everything twice: as it lies, for the checksums, then as the journal's calls would.
class Verifier {
 public:
  Verifier(KeyValueStore& store, const ProgressCallback& progress)
      : store_(store), progress_(progress) {}

  VerifyReport run() {
    if (!check({}, [&] { store_.checkStructure(); })) return report_;
    total_ = 2 * store_.usedBytes();
    check({}, [&] {
      WholeView whole(store_);
      checkContents(whole);
    });
    if (progress_) progress_(total_, total_);
    return report_;
  }

 private:
  void checkContents(WholeView& whole) {
    check({}, [&] { checkEntries(whole); });
    check({},
          [&] { whole.forEachActor({}, [&](std::string_view key) { checkActor(whole, key); }); });
    check({}, [&] {
      scanAll(whole.view(), Key(Table::TagEnds),
              [&](const KeyValue& end) { check({}, [&] { checkTag(whole, end.key.substr(1)); }); });
    });
  }

  /// Runs `step`, and reports its damage against the actor of `key`.
  template <class F>
  bool check(std::string_view key, F step) {
    try {
      step();
      return true;
    } catch (const StoreFailure& failure) {
      // What is looked for here must exist.
      if (!isDamage(failure) && failure.error().code != ErrorCode::NotFound) throw;
      if (report_.problems.size() < VerifyReport::maxProblems) {
        const bool named = ActorKey(key).valid();
        report_.problems.push_back({std::string(named ? key : std::string_view()), failure.what()});
      }
      return false;
    }
  }

  void advance(std::uint64_t bytes) {
    constexpr int mebibytes = 20;
    const bool tell = (done_ + bytes) >> mebibytes != done_ >> mebibytes;
    done_ += bytes;
    if (tell && progress_) progress_(std::min(done_, total_), total_);
  }

  void checkEntries(WholeView& whole) {
    std::string next(1, '\0');
    while (const auto entry = whole.view().atOrAfter(next)) {
      if (entry->key < next) corrupt("its keys are out of order");
      check({}, [&] {
        checkEntry(whole, *entry);
        checkSearches(whole.view(), next, entry->key);
      });
      next.assign(entry->key).push_back('\0');
      advance(entry->value.size());
    }
  }

  /// A search for `sought` has led to `key`. Damage to the pages that direct searches can make one
  /// pass over entries, or miss from afar what it finds from nearby. A writer would then store such
  /// a key a second time.
  static void checkSearches(ReadTransaction& view, std::string_view sought, std::string_view key) {
    const auto previous = view.before(key);
    view.atOrAfter("\xFF");  // past every table, so that the next search starts afresh
    if ((previous && previous->key >= sought) || !view.get(key)) {
      corrupt(fmt::format("searches near \"{}\" miss entries", printable(key)));
    }
  }

  void checkEntry(WholeView& whole, const KeyValue& entry) {
    checkKeyOf(entry);
    const auto table = static_cast<Table>(entry.key.front());
    if (table == Table::Blocks) return checkBlock(whole, entry);
    if (table == Table::Heads) return;  // checked with its actor, so as to name that
    bodyOf(entry);
    if (table == Table::IndexEntries || table == Table::IndexUpdates) {
      return checkIndexTables(whole.view(), entry);
    }
    if (table == Table::PurgePoints) return checkPurgePoint(whole, entry);
    if (table != Table::Wakes) return;
    const WakeEntry wake = wakeEntryIn(entry.key);
    const std::string key = ActorKey::make(wakeKindIn(entry.key), wake.name);
    if (storedHead(whole.view(), key).wake != wake.due) {
      corrupt(fmt::format("the wake index has a stray entry for actor {}", nameOf(key)));
    }
  }

  static void checkPurgePoint(WholeView& whole, const KeyValue& entry) {
    const std::string_view key = entry.key.substr(1);
    const std::uint64_t purged = FieldReader(bodyOf(entry)).number();
    const ActorHead head = whole.head(key);
    const auto isLeft = [&](std::uint64_t number) { return number != 0 && number <= purged; };
    if (purged > head.streams.events.trimmed || std::ranges::any_of(head.snapshots, isLeft)) {
      corrupt(fmt::format("actor {} has events or a snapshot from before its purge", nameOf(key)));
    }
  }

  void checkBlock(WholeView& whole, const KeyValue& block) {
    ++report_.blocks;
    const std::uint64_t number = lastNumberOf(block.key);
    directory_.read(number, block.value);
    if (directory_.repaired()) {
      corrupt(fmt::format("a bit of the directory of block {} has flipped", number));
    }
    for (const Run& run : directory_.runs()) {
      if (run.intact()) continue;
      // Damage to live records is reported when their actor is read.
      if (run.last() > whole.head(run.key).streams[run.stream].trimmed) continue;
      corrupt(fmt::format("deleted records in block {} fail their checksum", number));
    }
  }

  void checkType(WholeView& whole, std::uint64_t fingerprint) {
    if (fingerprint == 0 || types_.contains(fingerprint)) return;
    readType(whole.view(), fingerprint);
    types_.insert(fingerprint);
  }

  void checkActor(WholeView& whole, std::string_view key) {
    ++report_.actors;
    ActorHead head;
    const bool known = check(key, [&] {
      head = whole.head(key);
      const Timestamp indexed = storedHead(whole.view(), key).wake;
      const ActorKey actor(key);
      if (!actor.valid()) corrupt(fmt::format("\"{}\" is no actor's key", printable(key)));
      if (indexed != never && !find(whole.view(), wakeKey(actor.kind(), indexed, actor.name()))) {
        corrupt(fmt::format("the wake index lacks actor {}", nameOf(key)));
      }
    });
    if (!known) return;
    for (const Stream stream : {Stream::Events, Stream::Ledger}) {
      check(key, [&] {
        whole.forEachChunk(key, head, stream, 0, [&](const Chunk& c) { checkChunk(whole, c); });
      });
    }
    for (const std::uint64_t number : head.snapshots) {
      if (number == 0) continue;
      ++report_.snapshots;
      check(key, [&] {
        whole.forEachPart(key, number, [&](const SnapshotPart& part) {
          checkType(whole, part.type);
          advance(part.bytes.size());
        });
      });
    }
  }

  void checkChunk(WholeView& whole, const Chunk& chunk) {
    std::string_view frames = chunk.frames;
    std::uint64_t count = 0;
    for (RecordView record; takeRecord(frames, record); ++count) checkType(whole, record.type);
    if (count != chunk.count || !frames.empty()) corrupt("its records are malformed");
    report_.records += count;
    advance(chunk.frames.size());
  }

  void checkTag(WholeView& whole, std::string_view tag) {
    const std::uint64_t end = tagEnd(whole.view(), tag);
    TaggedReader reader(whole.view());
    std::uint64_t last = 0;
    scanTag(whole.view(), tag, 0, [&](const TagEntry& entry) {
      const auto [first, position] = entry.positions();
      if (first <= std::exchange(last, position) || first > last || last > end) {
        corrupt(fmt::format("the positions of tag \"{}\" are out of order", printable(tag)));
      }
      if (entry.isTombstone()) return true;
      check(entry.key, [&] {
        if (entry.number <= whole.head(entry.key).streams.events.trimmed) return;
        bool has = false;
        reader.record(entry).forEachTag([&](std::string_view each) { has |= each == tag; });
        if (has) return;
        corrupt(fmt::format("{} lacks tag \"{}\", which lists it",
                            nameOf(entry.key, Stream::Events, entry.number), printable(tag)));
      });
      return true;
    });
  }

  KeyValueStore& store_;
  const ProgressCallback& progress_;
  BlockDirectory directory_;
  std::set<std::uint64_t> types_;
  VerifyReport report_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

}  // namespace

VerifyReport verifyStore(KeyValueStore& store, const ProgressCallback& progress) {
  return Verifier(store, progress).run();
}

}  // namespace perdure::detail::blocks
