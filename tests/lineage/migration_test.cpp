// How stores of format 1 become format 2. That they open whole is tested in tests/releases.
#include <fstream>
#include <sstream>

#include "lineage/stores.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"

namespace perdure::test {
namespace {

std::uint64_t formatOf(const std::string& directory) {
  const auto store = must(detail::lmdb::openForReading(directory));
  return detail::blocks::readFormat(*store->beginRead()).version;
}

TEST_CASE_METHOD(Stores, "a directory of format 1 is migrated by a writer, in generation 0") {
  shell("mkdir db; cat '" FIXTURES "/store-1.mdb' > db/data.mdb");
  const std::string exported = shell("perdure journal export db -");
  shell("perdure journal backup db saved");
  CHECK(formatOf(directory / "db") == 1);

  CHECK(openBlocking(directory / "db")->generation() == Generation());
  CHECK(formatOf(directory / "db") == 2);
  CHECK((shell("perdure journal export db -") == exported));
  CHECK(openBlocking(directory / "db")->generation() == Generation());
  CHECK(openBlocking(directory / "saved")->generation().number == 1);

  shell("cat '" FIXTURES "/store-1.mdb' > db/data.mdb; mv db/epoch.* db/epoch.100");
  CHECK(openBlocking(directory / "db")->generation().number == 1);
}

TEST_CASE_METHOD(Stores, "a small backup that 0.1 made begins a generation") {
  shell("mkdir db; cat '" FIXTURES "/store-1.mdb' > db/data.mdb");
  {
    const auto original = must(detail::lmdb::openForReading(directory / "db"));
    detail::lmdb::UnfinishedStore backup(directory / "saved", 0, JournalAccess::Private);
    detail::WriteTransaction& copy = backup.store().beginWrite();
    detail::blocks::scan(*original->beginRead(), {}, detail::blocks::Key("a"),
                         [&](const detail::KeyValue& entry) {
                           copy.append(entry.key, entry.value);
                           return true;
                         });
    copy.commit();
    backup.finish();
  }
  REQUIRE(formatOf(directory / "saved") == 1);
  CHECK(openBlocking(directory / "saved")->generation().number == 1);
}

TEST_CASE_METHOD(Stores, "an import of format 1 begins a generation, and exports as format 2") {
  const std::string address = freshAddress(GENERATE(storeKinds()));
  shell(R"(perdure journal import "$1" "$2")", {address, FIXTURES "/store-1.export"});
  CHECK(openBlocking(address)->generation().number == 1);
  CHECK(shell(R"(perdure journal export "$1" -)", {address}).starts_with("PERDUREX\2"));
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE_METHOD(Stores, "tables of format 1 are migrated only once no node has them open") {
  PostgresServer& server = PostgresServer::shared();
  std::ostringstream dump;
  dump << std::ifstream(FIXTURES "/store-1.sql").rdbuf();
  server.sql(dump.str());
  const std::string address = server.address("fixture");
  const std::string exported = shell(R"(perdure journal export "$1" -)", {address});

  // As a node of 0.1 does, it holds this lock and some partitions.
  server.sql("update fixture.partitions set holder = 2");
  Process node({PERDURE_POSTGRES_BIN "/psql", "-At", address.substr(0, address.find('?'))});
  node.write("select 'open' from pg_advisory_lock_shared(1885696613, hashtext('fixture'));\n");
  REQUIRE(node.readLine() == "open");
  CHECK(failsWith(open(address), ErrorCode::Invalid, "a node of an older Perdure"));
  CHECK(server.sql("select version from fixture.store") == "1");

  node.wait();
  CHECK(must(open(address))->generation() == Generation());
  CHECK(server.sql("select version from fixture.store") == "2");
  CHECK(server.sql("select count(*) from fixture.partitions where holder = 2") == "0");
  CHECK((shell(R"(perdure journal export "$1" -)", {address}) == exported));
}
#endif

}  // namespace
}  // namespace perdure::test
