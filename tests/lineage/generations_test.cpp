// What begins a generation, what does not, and what a generation remembers.
#include <fstream>
#include <future>
#include <sstream>

#include "lineage/stores.hpp"
#include "perdure/journal/archive/archive_checker.hpp"
#include "perdure/journal/archive/archive_file.hpp"
#include "perdure/testkit/detail/sim_store.hpp"

namespace perdure::test {
namespace {

TEST_CASE_METHOD(Stores, "every way of restoring a directory begins one generation") {
  const auto [save, restore] = GENERATE(table<const char*, const char*>({
      {"perdure journal backup db saved", "rm -r db; mv saved db"},
      {"perdure journal backup db saved", "cat saved/data.mdb > db/data.mdb"},
      {"perdure journal export db saved", "rm -r db; perdure journal import db saved"},
      {"cp -a db saved", "rm -r db; mv saved db"},
      {"cp -a db saved", "rm -r db; cp -a saved db"},
      {"cp -a db saved", "cat saved/data.mdb > db/data.mdb"},
      {"cp -a db saved", "cp -a saved/. db"},
      {"tar cf saved db", "rm -r db; tar xf saved"},
      {"tar cf saved db", "tar xf saved"},
  }));
  CAPTURE(save, restore);
  const std::string address = directory / "db";
  openBlocking(address).write({ada, events(1, 2, {"t"})});
  shell(save);
  openBlocking(address).write({ada, events(3, 5, {"t"})});
  CHECK(stats(address)["copy"] == false);
  shell(restore);
  shell("perdure journal verify db");
  CHECK((stats(address)["copy"] == true && stats(address)["generation"] == 0));

  BlockingJournal journal = openBlocking(address);
  const Generation restored = journal->generation();
  CHECK(restored.number == 1);
  CHECK(mentions(log(), "begins generation 1"));
  journal.write({ada, events(3, 3, {"t"})});
  journal.reopen();
  CHECK(journal->generation() == restored);
  CHECK(spans(journal, Sequence::Actor, ada) == Spans{{{}, 2}});
  CHECK(spans(journal, Sequence::Tag, "t") == Spans{{{}, 2}});
  const nlohmann::json printed = stats(address);
  CHECK((printed["copy"] == false && printed["generation"] == 1));
  CHECK(printed["branches"].at(0)["nonce"] == fmt::format("{:016x}", restored.nonce));
}

TEST_CASE_METHOD(Stores, "moving, touching or backing up a directory begins no generation") {
  const std::string change =
      GENERATE("mv db moved", "ln -s db moved", "mkdir moved; mv db/data.mdb moved",
               "rm db/lock.mdb db/epoch.*; touch db/*; chmod 640 db/*; mv db moved",
               "perdure journal backup db saved; cp -a db other; mv db moved");
  CAPTURE(change);
  openBlocking(directory / "db").write({ada, events(1, 2)});
  shell(change);
  CHECK(openBlocking(directory / "moved")->generation() == Generation());
}

TEST_CASE_METHOD(Stores, "a process that is killed while it opens a store leaves it at home") {
  openBlocking(directory / "db").write({ada, events(1, 2)});
  openBlocking(directory / "db").close();
  // The commit of the second opening is there, and its epoch file is not, or is beside the first.
  shell(GENERATE("mv db/epoch.2 db/epoch.1", "touch db/epoch.1"));
  CHECK(openBlocking(directory / "db")->generation() == Generation());
  CHECK(shell("cd db; echo epoch.*") == "epoch.3\n");
}

TEST_CASE_METHOD(Stores, "two restores of one backup are different generations") {
  const std::string original = freshAddress(StoreKind::Lmdb);
  openBlocking(original).write({ada, events(1, 2)});
  const StoreKind kind = GENERATE(storeKinds());
  const Generation one = openBlocking(copyOf(original, kind))->generation();
  const Generation other = openBlocking(copyOf(original, kind))->generation();
  CHECK((one.number == 1 && other.number == 1));
  CHECK(one.nonce != other.nonce);
}

TEST_CASE_METHOD(Stores,
                 "exports and backups keep the generations, their branch points and the pins") {
  const StoreKind kind = GENERATE(storeKinds());
  std::string address = freshAddress(kind);
  BlockingJournal first = openBlocking(address);
  first.write({ada, events(1, 3, {"t", "long"})});
  first.write({detail::ActorKey::make("ledger", "only"), {}, {"record"}});
  first.get(first->deleteEvents(ada, first.head(ada).epoch, 3));
  first.get(first->pinPeerStore("east", "its store", false));
  const std::string id(first->storeId());

  address = copyOf(address, kind);
  BlockingJournal second = openBlocking(address);
  second.write({bob, events(1, 2, {"t"})});
  address = copyOf(address, GENERATE(storeKinds()));
  BlockingJournal third = openBlocking(address);
  third.write({ada, events(4, 4)});
  shell(R"(perdure journal backup "$1" saved)", {address});

  for (const std::string& copy : {copyOf(address, kind), directory / "saved"}) {
    BlockingJournal last = openBlocking(copy);
    CHECK((last->storeId() == id && last->generation().number == 3));
    CHECK(spans(last, Sequence::Actor, ada) == Spans{{{}, 3}, {third->generation(), 4}});
    CHECK(spans(last, Sequence::Actor, bob) == Spans{{second->generation(), 2}});
    CHECK(spans(last, Sequence::Tag, "t") == Spans{{{}, 3}, {second->generation(), 5}});
    CHECK(spans(last, Sequence::Tag, "long") == Spans{{{}, 3}});
    CHECK(spans(last, Sequence::Tag, ada).empty());
    CHECK(last.get(last->pinPeerStore("east", "another", false)) == "its store");
    shell(R"(perdure journal verify "$1")", {copy});
  }
}

TEST_CASE_METHOD(Stores, "branch begins a generation in a journal that exists and is not open") {
  const std::string address = freshAddress(GENERATE(storeKinds()));
  const std::string branch = R"(perdure journal branch "$1")";
  CHECK(mentions(tryShell(branch, {address}).errors, "no journal"));
  CHECK(fs::is_empty(directory.path()));
  BlockingJournal journal = openBlocking(address);
  journal.write({ada, events(1, 2)});
  CHECK(mentions(tryShell(branch, {address}).errors, "open"));
  journal.close();
  CHECK(shell(branch, {address}) == "{\"generation\":1}\n");
  journal.reopen();
  CHECK(journal->generation().number == 1);
  CHECK(spans(journal, Sequence::Actor, ada) == Spans{{{}, 2}});
}

TEST_CASE_METHOD(Stores, "a branching that is cut short between its commits is finished later") {
  constexpr std::uint64_t actors = 34'000;  // enough of these names for two commits
  const auto keyOf = [](std::uint64_t index) {
    return detail::ActorKey::make("k", fmt::format("{:0>250}", index));
  };
  detail::SimStore disk;
  const auto open = [&]() -> Result<std::unique_ptr<detail::Journal>> {
    return detail::openBlockJournal(disk.connect(), options, loop.platform(), logger);
  };
  BlockingJournal journal(loop.scheduler(), open);
  std::vector<detail::TestWrite> writes;
  const std::uint64_t epoch = journal.head(ada).epoch;
  for (std::uint64_t index = 0; index < actors; ++index) {
    writes.push_back({keyOf(index), events(1, 1), {}, detail::conformance::Numbers{}, epoch});
  }
  REQUIRE(journal.await(journal.submit(writes)).empty());
  journal.close();

  disk.replace(disk.backup().get());
  const std::uint64_t before = disk.commits();
  disk.onCommit([&] {
    return disk.commits() == before ? detail::CommitFate::Ok : detail::CommitFate::Fatal;
  });
  REQUIRE(!open());
  REQUIRE(disk.commits() == before + 1);
  disk.onCommit({});
  journal.reopen();
  CHECK(journal->generation().number == 1);
  for (std::uint64_t index = 0; index < actors; index += 333) {
    REQUIRE(spans(journal, Sequence::Actor, keyOf(index)) == Spans{{{}, 1}});
  }
}

TEST_CASE_METHOD(Stores,
                 "a copy has the branch points of stored heads, and opens with one damaged") {
  options.checkpointHeads = 4;
  BlockingJournal journal = openBlocking(directory / "db");
  const auto keyOf = [](const std::string& name) { return detail::ActorKey::make("kind", name); };
  journal.write({keyOf("needle"), events(1, 1)});
  for (const std::string& name : numbered(1, 30))
    journal.write({keyOf(name), events(1, std::stoul(name))});
  shell("perdure journal backup db saved");

  std::stringstream file;
  file << std::ifstream(directory / "saved/data.mdb").rdbuf();
  std::string data = file.str();
  const std::string head = "h" + keyOf("needle");
  REQUIRE(mentions(data, head));
  data[data.find(head) + head.size() + 9] ^= 1;
  std::ofstream(directory / "saved/data.mdb") << data;

  BlockingJournal copy = openBlocking(directory / "saved");
  CHECK(codeOf(copy.run(copy->head(keyOf("needle")))) == ErrorCode::Corrupt);
  for (const std::string& name : numbered(1, 30)) {
    CHECK(spans(copy, Sequence::Actor, keyOf(name)) == Spans{{{}, std::stoul(name)}});
  }
}

TEST_CASE("an import refuses branch points that contradict the lineage or each other") {
  const auto accepts = [](detail::BranchPoint second) {
    const auto writer = detail::makeArchiveWriter([](std::string_view) { return Result<void>(); });
    detail::ArchiveChecker checker(*writer);
    must(checker.begin({"id", {{{1, 7}, {}}, {{2, 8}, {}}}}));
    must(checker.branchPoint({Sequence::Tag, "t", 0, 5}));
    return checker.branchPoint(second).has_value();
  };
  CHECK(accepts({Sequence::Tag, "t", 1, 6}));
  CHECK(accepts({Sequence::Tag, "aa", 0, 1}));
  CHECK(!accepts({Sequence::Tag, "t", 1, 5}));
  CHECK(!accepts({Sequence::Tag, "t", 0, 6}));
  CHECK(!accepts({Sequence::Tag, "t", 2, 6}));
  CHECK(!accepts({Sequence::Tag, "a", 0, 1}));
  CHECK(!accepts({Sequence::Actor, ada, 0, 1}));
}

#ifdef PERDURE_POSTGRES_BIN
/// libpq's own tools know nothing of the parameter `schema`.
std::string withoutParameters(const std::string& address) {
  return address.substr(0, address.find('?'));
}

TEST_CASE_METHOD(Stores, "restoring a dump begins a generation, which nodes then share") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  const std::string address = server.address(schema);
  const Strings tools{PERDURE_POSTGRES_BIN, withoutParameters(address), schema};
  openBlocking(address).write({ada, events(1, 2, {"t"})});
  shell(R"("$1/pg_dump" --dbname="$2" --schema="$3" --clean --file=saved)", tools);
  openBlocking(address).write({ada, events(3, 5, {"t"})});
  shell(R"("$1/psql" --dbname="$2" --set=ON_ERROR_STOP=1 --file=saved)", tools);
  CHECK(stats(address)["copy"] == true);

  const auto start = [&] { return must(open(address)); };
  auto starting = std::async(std::launch::async, start);
  const auto one = start();
  const auto other = starting.get();
  CHECK((one->generation().number == 1 && one->generation() == other->generation()));
  BlockingJournal journal = openBlocking(address);
  CHECK(spans(journal, Sequence::Actor, ada) == Spans{{{}, 2}});
  CHECK(spans(journal, Sequence::Tag, "t") == Spans{{{}, 2}});
}

TEST_CASE_METHOD(Stores, "a node stops if its store has begun a generation while it was away") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  const std::string address = server.address(schema);
  BlockingJournal journal = openBlocking(address + "&application_name=" + schema);
  journal.write({ada, events(1, 2)});
  const std::uint64_t epoch = journal.head(ada).epoch;
  server.sql(fmt::format(
      "select pg_terminate_backend(pid, 10000) from pg_stat_activity where application_name = '{}'",
      schema));
  shell(R"(perdure journal branch "$1")", {address});
  CHECK(failsWith(
      journal.tryWrite({ada, events(3, 3), {}, detail::conformance::Numbers{2, 0}, epoch}),
      ErrorCode::Stopped, "no longer leads"));
}

TEST_CASE_METHOD(Stores, "a failover, a crash or a rewrite of the tables begins no generation") {
  PostgresServer primary;
  PostgresServer standby(PostgresServer::StandbyOf{primary});
  openBlocking(primary.address("bank")).write({ada, events(1, 2)});
  primary.sql("vacuum full bank.store");
  primary.crash();
  standby.promote();
  standby.crash();
  standby.start();
  BlockingJournal journal = openBlocking(standby.address("bank"));
  CHECK(journal->generation() == Generation());
  CHECK(journal.payloads(ada) == numbered(1, 2));
}
#endif

}  // namespace
}  // namespace perdure::test
