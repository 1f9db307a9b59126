// A salvage of a damaged file gives what was stored, but for exactly what it lists.
#include "perdure/journal/embedded/salvage.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <map>

#include "journal/secrets.hpp"
#include "perdure/journal/archive/archive.hpp"
#include "perdure/journal/embedded/blocks/mended_store.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

/// All that a store holds, in plain containers.
class Inventory final : public ArchiveSink {
 public:
  struct Record {
    Timestamp time;
    std::string payload;
    bool isStandIn = false;
    bool operator==(const Record&) const = default;
  };
  struct Actor {
    PerStream<std::uint64_t> last;
    PerStream<std::uint64_t> trimmed;
    Timestamp wake = never;
    std::uint64_t purged = 0;
    PerStream<std::map<std::uint64_t, Record>> records;
    std::map<std::uint64_t, std::string> snapshots;
    std::map<std::string, std::string> indexes;
    bool operator==(const Actor&) const = default;
  };
  struct Tag {
    std::uint64_t end = 0;
    std::map<std::uint64_t, std::pair<std::string, std::uint64_t>> events;
    bool operator==(const Tag&) const = default;
  };

  explicit Inventory(const std::string& store) {
    must(must(openLmdbSource(store))->scan({}, *this));
  }

  /// Requires that there was something to lose.
  void apply(const Loss& loss) {
    using Kind = Loss::Kind;
    const Record standIn{{}, "", true};
    if (loss.kind == Kind::Events || loss.kind == Kind::LedgerRecords) {
      auto& stream = actors.at(loss.actor)
                         .records[loss.kind == Kind::Events ? Stream::Events : Stream::Ledger];
      for (std::uint64_t each = loss.first; each <= loss.last; ++each) stream.at(each) = standIn;
    } else if (loss.kind == Kind::Snapshot) {
      REQUIRE(actors.at(loss.actor).snapshots.erase(loss.first) == 1);
    } else if (loss.kind == Kind::Head) {
      Actor& actor = actors.at(loss.actor);
      const std::uint64_t last = loss.last;
      REQUIRE(last > std::max(actor.last.events, actor.last.ledger));
      const std::map<std::uint64_t, Record> only{{last, standIn}};
      actor = {{last, last}, {last - 1, last - 1}, never, 0, {only, only}, {}, actor.indexes};
    } else if (loss.kind == Kind::PurgePoint) {
      REQUIRE(std::exchange(actors.at(loss.actor).purged, 0) != 0);
    } else if (loss.kind == Kind::IndexEntries) {
      REQUIRE(actors.at(loss.actor).indexes.erase(loss.name) == 1);
    } else if (loss.kind == Kind::TagPositions) {
      auto& events = tags.at(loss.name).events;
      events.erase(events.lower_bound(loss.first), events.upper_bound(loss.last));
    } else if (loss.kind == Kind::TagEnd) {
      REQUIRE(std::exchange(tags.at(loss.name).end, loss.last) < loss.last);
    } else if (loss.kind == Kind::Bookmark) {
      REQUIRE(others.erase("bookmark " + loss.name) == 1);
    } else if (loss.kind == Kind::PeerStore) {
      others.at("peer " + loss.name) = "lost";
    }
  }

  std::map<std::string, Actor> actors;
  std::map<std::string, Tag> tags;
  std::map<std::string, std::string> others;

 private:
  Result<void> begin(const Lineage& lineage) override { return other("id", lineage.storeId); }
  Result<void> branchPoint(const BranchPoint&) override { return {}; }
  Result<void> peerStore(std::string_view peer, std::string_view store) override {
    return other(fmt::format("peer {}", peer), store);
  }
  Result<void> bookmark(std::string_view key, std::string_view value) override {
    return other(fmt::format("bookmark {}", key), value);
  }
  Result<void> type(const Schema& type) override {
    if (type.name() == "perdure.lost") lostType_ = type.fingerprint();
    return {};
  }
  Result<void> actor(ActorKey key, const Head& head) override {
    actor_ = &actors[std::string(key.bytes())];
    *actor_ = {head.last, head.trimmed, head.wake, head.purged, {}, {}, {}};
    return {};
  }
  Result<void> records(Stream stream, const Chunk& chunk) override {
    std::string_view frames = chunk.frames;
    std::uint64_t number = chunk.first;
    RecordView record;
    for (const Chunk::Stamp& stamp : chunk.stamps) {
      for (std::uint32_t i = 0; i < stamp.count && takeRecord(frames, record); ++i) {
        const bool standIn =
            stream == Stream::Events ? record.type == lostType_ : record.payload == "stand-in";
        actor_->records[stream][number++] =
            standIn ? Record{{}, "", true} : Record{stamp.time, std::string(record.payload)};
      }
    }
    return {};
  }
  Result<void> snapshot(const SnapshotPart& part) override {
    actor_->snapshots[part.number] += part.bytes;
    return {};
  }
  Result<void> indexed(const IndexUpdate& update) override {
    addOperation(actor_->indexes[std::string(update.index)], update);
    return {};
  }
  Result<void> tag(std::string_view tag, std::uint64_t lastPosition) override {
    tag_ = &tags[std::string(tag)];
    tag_->end = lastPosition;
    return {};
  }
  Result<void> tagged(std::uint64_t position, ActorKey key, std::uint64_t number) override {
    tag_->events[position] = {std::string(key.bytes()), number};
    return {};
  }
  Result<void> purged(PositionRange) override { return {}; }
  Result<void> finish() override { return {}; }

  Result<void> other(const std::string& what, std::string_view value) {
    others[what] = value;
    return {};
  }

  std::uint64_t lostType_ = 0;
  Actor* actor_ = nullptr;
  Tag* tag_ = nullptr;
};

struct StoreToSalvage {
  StoreToSalvage() {
    must(rig.open(sound, {.maxBytes = 32 << 20, .blockSize = 2000, .checkpointBytes = 30'000}));
    storeAndDeleteSecrets(rig, model, random);
    runWorkload(rig, model, random, 30);
    must(rig.run(rig->pinPeerStore("east", "its store", false)));
    must(rig.run(rig->changeBookmarks({{"reader", "its position"}})));
    // A backup has every head stored, and no free page for a flip to be wasted on.
    must(rig->backup(directory / "backup"));
    rig.close();
    file = readFile(directory / "backup/data.mdb");
    stored.emplace(directory / "backup");
  }

  /// If the salvage of `image` succeeds, requires that it differs by its losses and no more.
  Result<SalvageReport> salvage(const std::string& image) {
    const TempDir scratch;
    writeFile(scratch / "data.mdb", image);
    const std::string to = scratch / "salvaged";
    const Result<SalvageReport> report = salvageLmdbJournal(scratch.path(), to, {"stand-in"});
    if (!report) {
      REQUIRE(!std::filesystem::exists(to));
      return report;
    }
    Inventory expected = *stored;
    for (const Loss& loss : report->losses) expected.apply(loss);
    const Inventory got(to);
    REQUIRE((got.actors == expected.actors));
    REQUIRE((got.tags == expected.tags));
    REQUIRE(got.others == expected.others);
    REQUIRE(!anyFileHoldsSecret(to));
    must(rig.open(to, {.readOnly = true}));
    REQUIRE(must(rig->verify({})).problems.empty());
    if (report->losses.empty()) requireTheRestIsKept(rig, model, random);
    rig.close();
    return report;
  }

  struct Place {
    std::size_t key = 0;
    std::size_t value = 0;
    std::size_t valueEnd = 0;
  };

  /// Where the entries of a table are in `file`.
  std::vector<Place> entriesOf(char table) const {
    const auto store = must(lmdb::openForReading(directory / "backup"));
    const auto view = store->beginRead();
    // They point into a map of the file, and the first entry lies in one piece.
    const KeyValue first = view->atOrAfter("a").value();
    const char* const start =
        first.key.data() - file.find(std::string(first.key).append(first.value));
    const auto offset = [&](const char* at) { return static_cast<std::size_t>(at - start); };
    std::vector<Place> found;
    for (auto entry = view->atOrAfter({&table, 1}); entry && entry->key[0] == table;
         entry = view->next(*entry)) {
      const std::size_t value = offset(entry->value.data());
      found.push_back({offset(entry->key.data()), value, value + entry->value.size()});
    }
    return found;
  }

  TempDir directory;
  const std::string sound = directory / "sound";
  Random random{7};
  Rig rig{7};
  Model model;
  std::string file;
  std::optional<Inventory> stored;
};

TEST_CASE_METHOD(StoreToSalvage,
                 "a salvage of a sound store loses nothing, and holds nothing deleted") {
  const SalvageReport report = must(salvage(readFile(sound + "/data.mdb")));
  CHECK((report.losses.empty() && report.mended == 0));
  CHECK(failsWith(salvageLmdbJournal(sound, sound, {}), ErrorCode::Invalid, "not an empty"));
}

TEST_CASE_METHOD(StoreToSalvage, "a salvage after flipped bits lists exactly what it left out") {
  const char* wanted = std::getenv("PERDURE_JOURNAL_FLIPS");
  const int rounds = wanted != nullptr ? std::stoi(wanted) : 40;
  // In the store itself some heads are known only from the blocks.
  const std::string original = readFile(sound + "/data.mdb");
  int lossy = 0;
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    CAPTURE(round);
    std::string image = round % 3 == 0 ? original : file;
    for (int flip = 0; flip <= round % 4; ++flip) {
      char& byte = image[random.below(image.size())];
      byte = static_cast<char>(byte ^ (1 << random.below(8)));
    }
    const Result<SalvageReport> report = salvage(image);
    refused += report ? 0 : 1;
    lossy += report && !report->losses.empty() ? 1 : 0;
  }
  CHECK(lossy > rounds / 8);
  CHECK(refused < rounds / 4);
}

TEST_CASE_METHOD(StoreToSalvage,
                 "one flipped bit in a key or a small entry costs a salvage nothing") {
  for (const char table : std::string_view("acdeghikrtwz")) {
    CAPTURE(table);
    const auto entries = entriesOf(table);
    const auto [key, value, end] = entries.at(random.below(entries.size()));
    for (const std::size_t at :
         {key, table == 'z' ? end - 20 : value + random.below(end - value)}) {
      std::string image = file;
      image[at] = static_cast<char>(image[at] ^ (1 << random.below(8)));
      const SalvageReport report = must(salvage(image));
      CHECK((report.losses.empty() && report.mended == 1));
    }
  }
}

TEST_CASE_METHOD(StoreToSalvage,
                 "a salvage lists an entry that is past mending, and reuses no number") {
  using Kind = Loss::Kind;
  const std::map<char, Kind> kinds{
      {'d', Kind::Type},     {'e', Kind::PurgePoint},   {'g', Kind::TagEnd},
      {'h', Kind::Head},     {'j', Kind::IndexEntries}, {'k', Kind::PeerStore},
      {'r', Kind::Bookmark}, {'s', Kind::Snapshot},     {'t', Kind::TagPositions}};
  for (const auto& [table, kind] : kinds) {
    CAPTURE(table);
    const auto entries = entriesOf(table);
    std::string image = file;
    image[entries.at(random.below(entries.size())).valueEnd - 1] ^= 0x55;
    const std::vector<Loss> losses = must(salvage(image)).losses;
    CHECK(std::ranges::count(losses, kind, &Loss::kind) != 0);
  }
}

TEST_CASE_METHOD(StoreToSalvage,
                 "a salvage takes the sound runs out of a block without a directory") {
  std::string image = file;
  for (const Place& block : entriesOf('z')) image[block.valueEnd - 1] ^= 0x55;
  REQUIRE(image != file);
  CHECK(must(salvage(image)).losses.empty());
}

TEST_CASE_METHOD(StoreToSalvage, "a salvage refuses if it cannot tell whose head is lost") {
  std::string image = file;
  image[entriesOf('h').at(2).key + 3] ^= 0x55;
  CHECK(failsWith(salvage(image), ErrorCode::Corrupt, "nothing was salvaged"));
}

TEST_CASE("a mended store finds every key, wherever damaged ones mislead a search") {
  constexpr int count = 30'000;
  const auto keyAt = [](int index) { return fmt::format("rkey{:05}", index); };
  const TempDir directory;
  {
    const auto store = must(lmdb::openForWriting(directory.path(), 32 << 20));
    blocks::Editor editor(*store);
    editor.begin();
    for (int index = 0; index < count; ++index) editor.put(keyAt(index), "body");
    editor.commit();
  }
  std::string file = readFile(directory / "data.mdb");
  // The first two share a window, the third just gets its own, and the last is far from an end.
  const std::array damaged{5000, 11'000, 19'193, 24'000};
  for (const int index : damaged) {
    std::string entry = keyAt(index);
    blocks::addFixed(entry, blocks::keyCheck(entry));
    for (std::size_t at = 0; (at = file.find(entry, at)) != std::string::npos;) file[at + 4] ^= 4;
  }
  writeFile(directory / "data.mdb", file);

  blocks::MendedStore mended(must(lmdb::openForReading(directory.path())));
  CHECK(mended.mendedCount() == damaged.size());
  const auto view = mended.beginRead();
  int right = 0;
  for (int index = 0; index + 1 < count; ++index) {
    const std::string key = keyAt(index);
    const bool found = blocks::find(*view, key) == "body" && !blocks::find(*view, key + "-") &&
                       view->atOrAfter(key + "-").value().key == keyAt(index + 1) &&
                       view->before(keyAt(index + 1)).value().key == key;
    right += found ? 1 : 0;
  }
  CHECK(right == count - 1);
}

}  // namespace
}  // namespace perdure::test
