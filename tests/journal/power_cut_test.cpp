// The commit log on files that lose, reorder and tear what is not synced.
#include <cstdlib>
#include <list>

#include "journal/disk_spy.hpp"
#include "journal/model.hpp"
#include "perdure/journal/embedded/blocks/tables.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "perdure/journal/embedded/log/recovery.hpp"
#include "perdure/testkit/detail/sim_store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

/// One store, whose power is cut again and again: in a write to the log, in a commit, in a closing
/// and in the recovery from the last cut.
class PowerCuts {
 public:
  explicit PowerCuts(std::uint64_t seed)
      : random_(seed), store_("simulated", seed), rig_(seed), reader_(seed) {
    store_.onCommit([this] {
      if (fuse_ && (*fuse_)-- == 0) {
        store_.kill();
        cut_ = true;
        ++cuts_;
        cutsInRecovery_ += recovering_ ? 1 : 0;
      }
      return CommitFate::Ok;
    });
    recover();
  }

  int cuts() const { return cuts_; }
  int cutsInRecovery() const { return cutsInRecovery_; }

  void liveUntilCut() {
    const std::uint64_t epoch = rig_.head("a").epoch;
    fuse_ = random_.below(random_.below(2) == 0 ? 8 : 24);
    while (!cut_) {
      possible_.clear();
      const std::uint64_t choice = random_.below(16);
      if (choice == 0) {
        rig_.close();
        break;
      }
      if (choice < 4) {
        rig_.pause(std::chrono::milliseconds(random_.below(20)));
      } else if (choice < 6) {
        runErrand(epoch);
      } else {
        runBatches(epoch);
      }
    }
    rig_.close();
    fuse_.reset();

    // What another process has seen must stay, although it came before the power went.
    std::optional<Answers> seen;
    if (random_.below(4) == 0) {
      must(reader_.open(store_.connect(), {.readOnly = true}));
      seen = askEverything(reader_, random_);
      reader_.close();
    }
    recover();
    check(seen);
  }

 private:
  void runErrand(std::uint64_t epoch) {
    const auto errand = model_.randomErrand(random_);
    if (!errand) return;
    const bool stored = rig_.run(Model::start(*rig_, epoch, *errand)).has_value();
    (stored ? model_ : possible_.emplace_back(model_)).apply(*errand);
  }

  void runBatches(std::uint64_t epoch) {
    Model planned = model_;
    int inFlight = 0;
    for (std::uint64_t count = 1 + random_.below(3); count != 0; --count) {
      const auto batch = planned.randomBatch(random_, epoch);
      planned.apply(*batch);
      ++inFlight;
      rig_->append(batch, [this, batch, &inFlight] {
        settle(*batch);
        --inFlight;
      });
      if (random_.below(2) == 0) rig_.pause(std::chrono::milliseconds(random_.below(3)));
    }
    rig_.runUntil([&] { return inFlight == 0; });
  }

  void settle(const WriteBatch& batch) {
    if (batch.failures.empty()) {
      CHECK(possible_.empty());
      model_.apply(batch);
    } else if (batch.failures.front().error.code == ErrorCode::OutcomeUnknown) {
      possible_.push_back(possible_.empty() ? model_ : possible_.back());
      possible_.back().apply(batch);
    }
  }

  void recover() {
    recovering_ = true;
    for (bool open = false; !open;) {
      if (random_.below(4) != 0) store_.crash();
      cut_ = false;
      fuse_ = random_.below(4) == 0 ? std::optional(random_.below(2)) : std::nullopt;
      const Result<void> opened = rig_.open(store_.connect(), tinyOptions(random_));
      if (!cut_) must(opened);
      open = !cut_;
    }
    fuse_.reset();
    recovering_ = false;
  }

  /// The store has every acknowledged write, and of the others a prefix, each batch whole.
  void check(const std::optional<Answers>& seen) {
    const Answers got = askEverything(rig_, random_);
    for (const Model& model : possible_) {
      if (firstDifference(got, model.answers()).empty()) model_ = model;
    }
    REQUIRE(firstDifference(got, model_.answers()) == "");
    if (seen) REQUIRE(firstDifference(*seen, got) == "");
    REQUIRE(must(rig_->verify({})).problems.empty());
  }

  Random random_;
  SimStore store_;
  /// With all that was acknowledged, and then with more and more of what may be stored.
  Model model_;
  std::vector<Model> possible_;
  /// How many more writes and commits go through.
  std::optional<std::uint64_t> fuse_;
  bool cut_ = false;
  bool recovering_ = false;
  int cuts_ = 0;
  int cutsInRecovery_ = 0;
  Rig rig_;
  Rig reader_;
};

TEST_CASE("after any power cut the log has each acknowledged write, and no part of another") {
  const char* asked = std::getenv("PERDURE_POWER_CUTS");
  const int wanted = asked != nullptr ? std::stoi(asked) : 600;
  int inRecovery = 0;
  for (int seed = 0, cuts = 0; cuts < wanted; ++seed) {
    CAPTURE(seed);
    PowerCuts store(seed);
    for (int life = 0; life < 5; ++life) store.liveUntilCut();
    cuts += store.cuts();
    inRecovery += store.cutsInRecovery();
  }
  CHECK(inRecovery > wanted / 10);
}

/// The files of a directory as a power cut may leave them now. Its log has no write in flight.
void copyAsCut(const TempDir& from, const DiskSpy& data, Random& random, const TempDir& to) {
  writeFile(to / "data.mdb", data.imageAfter(data.steps(), random));
  for (const char* log : {"log.0", "log.1"}) writeFile(to / log, readFile(from / log));
}

TEST_CASE("a power cut in one of LMDB's commits loses nothing that the log acknowledged") {
  Random random(1);
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory.path(), tinyOptions(random)));
  DiskSpy spy(directory / "data.mdb");
  Model model;
  std::vector<Answers> states{model.answers()};
  // Each with the number of the state that had been acknowledged.
  std::list<std::pair<TempDir, std::size_t>> images;
  spy.onCall([&](DiskSpy::Call) {
    if (random.below(6) != 0) return 0;
    images.emplace_back().second = states.size() - 1;
    copyAsCut(directory, spy, random, images.back().first);
    return 0;
  });
  runWorkload(rig, model, random, 60, [&] { states.push_back(model.answers()); });
  rig.close();
  REQUIRE(images.size() > 10);
  for (const auto& [image, acknowledged] : images) {
    must(rig.open(image.path()));
    const Answers got = askEverything(rig, random);
    if (!firstDifference(got, states[acknowledged]).empty()) {
      REQUIRE(firstDifference(got, states.at(acknowledged + 1)) == "");
    }
    rig.close();
  }
}

/// What a store holds, without what a writer's opening changes.
std::map<std::string, std::string> contentsOf(const std::string& directory) {
  std::map<std::string, std::string> contents;
  const auto store = wal::withLog(must(lmdb::openForReading(directory)));
  const auto view = store->beginRead();
  blocks::scan(*view, {}, blocks::Key(blocks::Table::Types), [&](const KeyValue& entry) {
    return contents.emplace(entry.key, entry.value).second;
  });
  return contents;
}

TEST_CASE("a store of the last release opens whole, wherever its migration is cut") {
  const TempDir directory;
  writeFile(directory / "data.mdb", readFile(PERDURE_RELEASE_STORE));
  const auto original = contentsOf(directory.path());
  const DiskSpy spy(directory / "data.mdb");
  Rig rig(2);
  must(rig.open(directory.path()));
  rig.close();

  // An early image is still of the old format, and is what a crash of that release leaves.
  Random random(2);
  for (std::size_t cut = 0; cut < 4 * (spy.steps() + 1); ++cut) {
    CAPTURE(cut);
    const TempDir image;
    writeFile(image / "data.mdb", spy.imageAfter(cut / 4, random));
    must(rig.open(image.path()));
    CHECK(must(rig->verify({})).problems.empty());
    rig.close();
    CHECK(std::ranges::includes(contentsOf(image.path()), original));
  }
}

}  // namespace
}  // namespace perdure::test
