// The block store on a simulated disk, in seeded order.
#include <cstdlib>
#include <set>

#include "journal/model.hpp"
#include "perdure/journal/embedded/blocks/block.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"
#include "perdure/testkit/detail/sim_store.hpp"

namespace perdure::test {
namespace {

bool lands(CommitFate fate) {
  return fate == CommitFate::Ok || fate == CommitFate::FailAfterLanding ||
         fate == CommitFate::FatalAfterLanding;
}

/// Rounds of overlapping writes and errands, under failing commits and restarts.
class FaultyRun {
 public:
  explicit FaultyRun(std::uint64_t seed) : random_(seed), rig_(seed) {
    store_.onCommit([this] {
      const bool fails = faults_ && random_.below(12) == 0;
      return fate_ = fails ? static_cast<CommitFate>(1 + random_.below(5)) : CommitFate::Ok;
    });
    restart();
  }

  void round() {
    Model planned = model_;
    int inFlight = 0;
    faults_ = true;
    const auto errand = model_.randomErrand(random_);
    const auto outcome = errand ? rig_.start(Model::start(*rig_, epoch_, *errand)) : nullptr;
    for (std::uint64_t batches = random_.below(4); batches != 0; --batches, ++inFlight) {
      const auto batch = planned.randomBatch(random_, epoch_);
      planned.apply(*batch);
      rig_->append(batch, [this, batch, &inFlight] {
        settle(*batch);
        --inFlight;
      });
      rig_.runUntil([steps = random_.below(3), &inFlight, was = inFlight]() mutable {
        return steps-- == 0 || inFlight <= was;
      });
    }
    rig_.runUntil([&] { return inFlight == 0; });
    const Result<void> result = errand ? rig_.finish(outcome) : Result<void>();
    faults_ = false;
    if (!rig_->checkRoom() || random_.below(8) == 0) restart();

    if (errand && result) model_.apply(*errand);
    if (errand && codeOf(result) == ErrorCode::OutcomeUnknown && !difference().empty()) {
      model_.apply(*errand);
      check();
    }
    if (random_.below(6) == 0) check();
  }

  void check() {
    REQUIRE(difference() == "");
    const VerifyReport report = must(rig_->verify({}));
    REQUIRE((report.problems.empty() ? "" : report.problems.front().message) == "");
  }

 private:
  std::string difference() {
    return firstDifference(askEverything(rig_, random_), model_.answers());
  }

  void restart() {
    store_.crash();
    must(rig_.open(store_.connect(), tinyOptions(random_)));
    const std::uint64_t epoch = rig_.head("a").epoch;
    REQUIRE(epoch > std::exchange(epoch_, epoch));
  }

  /// Called straight after the commit, so `fate_` tells what really became of the batch.
  void settle(const WriteBatch& batch) {
    auto failure = batch.failures.begin();
    for (std::size_t i = 0; i < batch.writes.size(); ++i) {
      if (failure == batch.failures.end() || failure->index != i) {
        CHECK((fate_ == CommitFate::Ok && model_.apply(batch, batch.writes[i])));
      } else if (failure++->error.code == ErrorCode::OutcomeUnknown && lands(fate_) &&
                 store_.commitIsAwaited()) {
        CHECK(model_.apply(batch, batch.writes[i]));
      }
    }
  }

  Random random_;
  SimStore store_;
  Model model_;
  bool faults_ = false;
  CommitFate fate_ = CommitFate::Ok;
  std::uint64_t epoch_ = 0;
  Rig rig_;
};

/// Changes the stored value of the first key that starts with `prefix` and holds `marker`.
void flipStoredBit(SimStore& store, blocks::Table table, std::string_view marker) {
  const auto connection = store.connect();
  WriteTransaction& change = connection->beginWrite();
  for (std::string key(1, static_cast<char>(table));; key.push_back('\0')) {
    const KeyValue entry = change.atOrAfter(key).value();
    key = entry.key;
    std::string value(entry.value);
    const std::size_t at = key.find(marker) != std::string::npos ? 9 : value.find(marker);
    if (at == std::string::npos) continue;
    value[at] ^= 4;
    change.put(key, value);
    change.commit();
    return;
  }
}

std::size_t countEntries(SimStore& store, blocks::Table table) {
  std::size_t count = 0;
  blocks::scanAll(*store.connect()->beginRead(), blocks::Key(table), [&](auto&) { ++count; });
  return count;
}

std::shared_ptr<WriteBatch> oneEventEach(Rig& rig, const std::vector<std::string>& names) {
  auto batch = std::make_shared<WriteBatch>();
  for (const std::string& name : names) {
    const Head head = rig.head(name);
    batch->begin(ActorKey(keyOf(name)), head.epoch, head.last);
    addRecord(*batch, Stream::Events, {"from " + name});
  }
  return batch;
}

using Texts = std::vector<std::string>;

TEST_CASE("the journal holds what a model holds, through failed commits and crashes") {
  const char* wanted = std::getenv("PERDURE_JOURNAL_SEEDS");
  const auto seed = GENERATE_COPY(range(0, wanted != nullptr ? std::stoi(wanted) : 25));
  CAPTURE(seed);
  FaultyRun run(seed);
  for (int round = 0; round < 50; ++round) run.round();
  run.check();
}

TEST_CASE("a bad write fails alone, and not the commit that it shares") {
  SimStore store;
  Rig rig(1);
  must(rig.open(store.connect()));
  const std::uint64_t epoch = rig.head("a").epoch;
  const auto batch = std::make_shared<WriteBatch>();
  const auto add = [&](const std::string& key, const TestRecord& event) -> AtomicWrite& {
    batch->begin(ActorKey(key), epoch, {});
    addRecord(*batch, Stream::Events, event);
    return batch->writes.back();
  };
  add(keyOf("first"), {"one"});
  add(keyOf(std::string(maxNameSize + 1, 'n')), {"x"});
  add(keyOf("huge"), {std::string(maxRecordSize + 1, 'x')});
  add(keyOf("miscounted"), {"x"}).count.events = 2;
  add(keyOf("empty tag"), {"x", {""}});
  add(keyOf("overtrimmed"), {"x"}).trimLedger = 1;
  add(keyOf("stale"), {"x"}).epoch = epoch + 1;
  add(keyOf("first"), {"a second writer"});
  add(keyOf("last"), {std::string(maxRecordSize, 'x')});
  const std::uint64_t commits = store.commits();
  CHECK_FALSE(rig.append(batch));
  CHECK(store.commits() == commits + 1);

  std::vector<ErrorCode> codes;
  for (const auto& failure : batch->failures) {
    CHECK(failure.index == codes.size() + 1);
    codes.push_back(failure.error.code);
  }
  using enum ErrorCode;
  CHECK(codes == std::vector{Invalid, TooLarge, Invalid, Invalid, Invalid, Fenced, Fenced});
  CHECK(must(rig.payloads("first")) == Texts{"one"});
  CHECK(must(rig.payloads("last")).at(0).size() == maxRecordSize);
  CHECK(must(rig.run(rig->names("kind", "", 10))) == Texts{"first", "last"});
}

TEST_CASE("the batches that gather during a commit share the next one") {
  SimStore store;
  Rig rig(2);
  must(rig.open(store.connect()));
  const std::vector batches{oneEventEach(rig, {"a"}), oneEventEach(rig, {"b"}),
                            oneEventEach(rig, {"c"})};
  const std::uint64_t commits = store.commits();
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    rig->append(batches[i], [&order, i] { order.push_back(i); });
  }
  rig.runUntil([&] { return order.size() == 3; });
  CHECK(order == std::vector<std::size_t>{0, 1, 2});
  CHECK(store.commits() == commits + 1);
  CHECK(rig->stats().records == 3);
}

TEST_CASE("closing completes the writes in flight") {
  SimStore store;
  Rig rig(3);
  must(rig.open(store.connect()));
  bool done = false;
  rig->append(oneEventEach(rig, {"a"}), [&] { done = true; });
  must(rig.open(store.connect()));
  CHECK(done);
  CHECK(must(rig.payloads("a")) == Texts{"from a"});
}

TEST_CASE("an I/O error stops the journal and ends the waits") {
  SimStore store;
  Rig rig(4);
  must(rig.open(store.connect()));
  std::vector<Error> heard;
  rig->onStopped([&](Error error) { heard.push_back(std::move(error)); });
  const auto waiting = rig.start(rig->waitForTag("t", 0));
  const auto later = oneEventEach(rig, {"b"});
  store.onCommit([] { return CommitFate::Fatal; });

  CHECK(failsWith(rig.write("a", {{"x"}}), ErrorCode::OutcomeUnknown));
  rig.runUntil([&] { return waiting->ready(); });
  CHECK(failsWith(rig.append(later), ErrorCode::Stopped, "open it again"));
  CHECK(failsWith(rig.run(rig->head(keyOf("a"))), ErrorCode::Stopped));
  CHECK(failsWith(rig.run(rig->names("kind", "", 1)), ErrorCode::Stopped));
  CHECK(failsWith(rig->checkRoom(), ErrorCode::Stopped));
  CHECK(heard.size() == 1);
}

TEST_CASE("other actors commit while a large snapshot is stored") {
  SimStore store;
  Rig rig(5);
  must(rig.open(store.connect(), {.blockSize = 256, .sliceBytes = 64}));
  must(rig.write("big", {{"x"}}));
  const std::string state(100'000, 's');
  const auto saving =
      rig.start(rig->saveSnapshot(keyOf("big"), rig.head("big").epoch, {1, &textType(), state}));
  rig.runUntil([&] { return countEntries(store, blocks::Table::Pieces) != 0; });
  must(rig.write("small", {{"y"}}));
  CHECK_FALSE(saving->ready());

  SECTION("and it is whole in the end") {
    must(rig.finish(saving));
    CHECK(must(rig.run(rig->loadSnapshot(keyOf("big"), 1))).payload == state);
  }
  SECTION("and a crash leaves none of its pieces") {
    store.crash();
    must(rig.open(store.connect()));
    CHECK(rig.head("big").snapshots[0] == 0);
    rig.eventually([&] { return countEntries(store, blocks::Table::Pieces) == 0; });
  }
}

TEST_CASE("what is deleted leaves nothing behind but its head and the ends of its tags") {
  SimStore store;
  Rig rig(6);
  must(rig.open(store.connect(), {.blockSize = 256, .sliceBytes = 512, .reclaimSlack = 1}));
  for (int i = 0; i < 40; ++i) must(rig.write("a", {{std::string(100, 'x'), {"t"}}}));
  const std::string state(5000, 's');
  must(rig.run(rig->saveSnapshot(keyOf("a"), rig.head("a").epoch, {9, &textType(), state})));
  using enum blocks::Table;
  REQUIRE(countEntries(store, Marks) != 0);

  must(rig.deleteEvents("a", 40));
  for (const auto table : {Blocks, Marks, Pieces, Snapshots, TagPages, Loose}) {
    rig.eventually([&] { return countEntries(store, table) == 0; });
  }
  must(rig.open(store.connect()));
  must(rig.write("a", {{"next", {"t"}}}));
  CHECK(failsWith(rig.run(rig->readTag("t", 39, 5, false)), ErrorCode::NotFound));
  const auto tagged = must(rig.run(rig->readTag("t", 40, 5, false)));
  REQUIRE(tagged.size() == 1);
  CHECK((tagged[0].position == 41 && tagged[0].number == 41));
}

TEST_CASE("the rescan at opening does not grow with the number of actors") {
  SimStore store;
  Rig rig(7);
  must(rig.open(store.connect(), {.checkpointHeads = 50, .sliceBytes = 1}));
  for (int round = 0; round < 100; ++round) {
    Texts names;
    for (int i = 0; i < 10; ++i) names.push_back(std::to_string(round * 10 + i));
    must(rig.append(oneEventEach(rig, names)));
    const auto state = blocks::readState(*store.connect()->beginRead());
    REQUIRE(countEntries(store, blocks::Table::Blocks) < state.rescanFrom + 15);
  }
  must(rig.open(store.connect()));
  CHECK(must(rig.run(rig->names("kind", "", 2000))).size() == 1000);
}

TEST_CASE("a head is whole when the rescan meets a single append, and after its next checkpoint") {
  SimStore store;
  Rig rig(12);
  const Timestamp due(std::chrono::seconds(5));
  must(rig.open(store.connect(), {.checkpointHeads = 1}));
  const auto first = oneEventEach(rig, {"a", "b"});
  first->writes[0].wake = due;
  must(rig.append(first));
  rig.eventually([&] { return countEntries(store, blocks::Table::Heads) == 2; });
  must(rig.open(store.connect()));
  must(rig.write("a", {{"second"}}));
  must(rig.write("b", {{"second"}}));
  const auto rescanFrom = [&] {
    return blocks::readState(*store.connect()->beginRead()).rescanFrom;
  };
  const std::uint64_t before = rescanFrom();

  const auto checkWhole = [&] {
    CHECK(must(rig.payloads("a")) == Texts{"from a", "second"});
    CHECK(must(rig.run(rig->head(keyOf("a")))).wake == due);
    CHECK(must(rig.run(rig->wakeEntries("kind", std::nullopt, 9))).size() == 1);
    CHECK(must(rig->verify({})).problems.empty());
  };
  must(rig.open(store.connect()));
  checkWhole();
  must(rig.open(store.connect(), {.checkpointHeads = 1}));
  rig.eventually([&] { return rescanFrom() > before; });
  checkWhole();
}

TEST_CASE("a head that was looked up is not given again once its actor has written") {
  SimStore store;
  Rig rig(13);
  must(rig.open(store.connect(), {.checkpointHeads = 1}));
  for (std::uint64_t round = 0; round < 4; ++round) {
    REQUIRE(must(rig.run(rig->head(keyOf("a")))).last.events == round);
    must(rig.write("a", {{"x"}}));
    for (int other = 0; other < 3; ++other) must(rig.write("b", {{"x"}}));
  }
}

TEST_CASE("a read from the middle of a long stream does not pass through its end") {
  SimStore store;
  Rig rig(8);
  must(rig.open(store.connect(), {.blockSize = 256}));
  for (int i = 1; i <= 100; ++i) must(rig.write("a", {{"event " + std::to_string(i)}}));
  must(rig.write("a", {{"end"}}));
  const auto connection = store.connect();
  WriteTransaction& change = connection->beginWrite();
  change.erase(blocks::blockKey(90));
  change.commit();

  CHECK(must(rig.run(rig->read(keyOf("a"), Stream::Events, 40, 45, 1000))).count == 6);
  CHECK(failsWith(rig.payloads("a"), ErrorCode::Corrupt, "event 90 of actor kind/a"));
  CHECK(failsWith(rig.open(store.connect()), ErrorCode::Corrupt, "block 90 is missing"));
}

TEST_CASE("one flipped bit costs one actor, which the error and verify both name") {
  using blocks::Table;
  const auto [table, marker] =
      GENERATE(std::pair(Table::Blocks, "from victim"), std::pair(Table::Blocks, "kindvictim"),
               std::pair(Table::Heads, "kindvictim"));
  CAPTURE(marker);
  SimStore store;
  Rig rig(9);
  must(rig.open(store.connect(), {.checkpointHeads = table == Table::Heads ? 1U : 100U}));
  must(rig.append(oneEventEach(rig, {"before", "victim", "zafter"})));
  if (table == Table::Heads) rig.eventually([&] { return countEntries(store, Table::Heads) == 3; });
  rig.close();
  flipStoredBit(store, table, marker);

  must(rig.open(store.connect()));
  CHECK(failsWith(rig.payloads("victim"), ErrorCode::Corrupt, "actor kind/victim"));
  for (const std::string name : {"before", "zafter"}) {
    must(rig.write(name, {{"more"}}));
    CHECK(must(rig.payloads(name)) == Texts{"from " + name, "more"});
  }
  must(rig.write("victim's new neighbour", {{"x"}}));
  std::set<std::string> named;
  for (const auto& problem : must(rig->verify({})).problems) named.insert(problem.key);
  named.erase("");
  CHECK(named == std::set{keyOf("victim")});
}

TEST_CASE("an actor with a damaged head keeps its latest place in the wake index") {
  SimStore store;
  Rig rig(11);
  const auto writeWaking = [&](const std::vector<std::string>& names, std::optional<int> second) {
    const auto batch = oneEventEach(rig, names);
    for (AtomicWrite& write : batch->writes) {
      if (second) write.wake = Timestamp(std::chrono::seconds(*second));
    }
    must(rig.append(batch));
  };
  must(rig.open(store.connect(), {.checkpointHeads = 1}));
  writeWaking({"moved", "stayed"}, 1);
  rig.eventually([&] { return countEntries(store, blocks::Table::Heads) == 2; });
  must(rig.open(store.connect()));
  writeWaking({"moved"}, 2);
  writeWaking({"stayed"}, std::nullopt);
  rig.close();
  flipStoredBit(store, blocks::Table::Heads, "moved");
  flipStoredBit(store, blocks::Table::Heads, "stayed");

  must(rig.open(store.connect()));
  Texts entries;
  for (const WakeEntry& entry : must(rig.run(rig->wakeEntries("kind", {}, 10)))) {
    entries.push_back(entry.name + std::to_string(entry.due.time_since_epoch().count()));
  }
  CHECK(entries == Texts{"stayed1000000", "moved2000000"});
  const auto batch = std::make_shared<WriteBatch>();
  batch->begin(ActorKey(keyOf("moved")), rig.head("other").epoch, {2, 0});
  addRecord(*batch, Stream::Events, {"x"});
  CHECK(failsWith(rig.append(batch), ErrorCode::Corrupt, "head of actor kind/moved"));
  CHECK(failsWith(rig.payloads("stayed"), ErrorCode::Corrupt, "head of actor kind/stayed"));
}

TEST_CASE("a store of a newer format, or with an unknown feature, is refused by name") {
  SimStore store;
  Rig rig(10);
  must(rig.open(store.connect()));
  rig.close();
  const auto [version, words] =
      GENERATE(std::pair(3, "format version 3"), std::pair(1, "unknown feature \"compression\""));
  std::string format(blocks::formatMagic);
  blocks::addNumber(format, version);
  blocks::addNumber(format, 1);
  blocks::addText(format, "compression");
  const auto connection = store.connect();
  blocks::Editor editor(*connection);
  editor.begin();
  editor.put(blocks::Key(blocks::Table::Format), format);
  editor.commit();

  const std::uint64_t commits = store.commits();
  CHECK(failsWith(rig.open(store.connect()), ErrorCode::Invalid, words));
  CHECK(failsWith(rig.open(store.connect(), {.readOnly = true}), ErrorCode::Invalid, words));
  CHECK(store.commits() == commits);
}

}  // namespace
}  // namespace perdure::test
