#include <fmt/format.h>

#include <future>

#include "postgres/fixture.hpp"

namespace perdure::test {
namespace {

std::string addressAs(const InPostgres& test, std::string_view user, std::string_view password) {
  return fmt::format("postgresql://{}:{}{}", user, password,
                     test.address.substr(test.address.find('@')));
}

TEST_CASE_METHOD(InPostgres, "an unreachable server gives one error, without the password") {
  const auto opened = open(server.address(schema, {freePort()}));
  REQUIRE(failsWith(opened, ErrorCode::Unavailable, "could not connect"));
  CHECK(opened.error().message.find("127.0.0.1") != std::string::npos);
  CHECK(opened.error().message.find(server.password()) == std::string::npos);
  CHECK(opened.error().message.find('\n') == std::string::npos);
}

TEST_CASE_METHOD(InPostgres, "a wrong password is named as the cause and not shown") {
  const auto opened = open(addressAs(*this, "perdure", "hunter2"));
  REQUIRE(failsWith(opened, ErrorCode::Invalid, "refused the user or the password"));
  CHECK((opened.error().message + log()).find("hunter2") == std::string::npos);
}

TEST_CASE_METHOD(InPostgres, "a malformed address is refused without being quoted") {
  const std::string host = fmt::format("127.0.0.1:{}", server.port());
  const std::string pattern =
      GENERATE("postgresql://u:hunter2%zz@{}/db", "postgresql://u:x@hunter2@{}/db",
               "postgresql://u:x/hunter2@{}/db", "postgresql://u:x?hunter2@{}/db",
               "postgresql://{}/db?password=x&hunter2=y",
               "postgresql://u:hunter2@{}/db?schema=", "postgresql://u:hunter2@{}/db?schema=%ff",
               "postgresql://u:hunter2@{}/db?partitions=0",
               "postgresql://u:hunter2@{}/db?answer_timeout=soon", "postgress://u:hunter2@{}/db");
  CAPTURE(pattern);
  const auto opened = open(fmt::format(fmt::runtime(pattern), host));
  REQUIRE(failsWith(opened, ErrorCode::Invalid, "address"));
  CHECK(opened.error().message.find("hunter2") == std::string::npos);
}

TEST_CASE_METHOD(InPostgres, "missing rights are named, and owning the schema is enough") {
  server.sql(fmt::format("create role {0} login password 'pw'", schema));
  const std::string asRole = addressAs(*this, schema, "pw");
  CHECK(failsWith(open(asRole), ErrorCode::Invalid, "permission denied for database"));
  server.sql("create schema " + schema);
  CHECK(failsWith(open(asRole), ErrorCode::Invalid, "permission denied for the schema"));

  server.sql(fmt::format("alter schema {0} owner to {0}", schema));
  BlockingJournal journal = openBlocking(asRole);
  journal.write({ada, events(1, 2, {"t"})});
  CHECK(journal.tagged("t").size() == 2);
}

TEST_CASE_METHOD(InPostgres, "tables of a newer version are refused") {
  must(open(address));
  const std::string change = GENERATE("version = 3", "features = 4");
  server.sql(fmt::format("update {}.store set {}", schema, change));
  CHECK(failsWith(open(address), ErrorCode::Invalid, "use a newer Perdure"));
}

TEST_CASE_METHOD(InPostgres, "settings under which a commit could be lost are refused") {
  CHECK(failsWith(open(address + "&options=-csynchronous_commit%3Doff"), ErrorCode::Invalid,
                  "set synchronous_commit = on"));
  BlockingJournal journal = openBlocking(address);
  for (const std::string name : {"fsync", "full_page_writes"}) {
    server.set(name, "off");
    const auto opened = open(address);
    const Result<void> written = journal.tryWrite({ada, events(1, 1), {}, Numbers{}, 1});
    server.set(name, "on");
    CHECK(failsWith(opened, ErrorCode::Invalid, "set " + name + " = on"));
    CHECK(failsWith(written, ErrorCode::Invalid, "set " + name + " = on"));
  }
  journal.write({ada, events(1, 1)});
  CHECK(journal.payloads(ada) == numbered(1, 1));
}

TEST_CASE_METHOD(InPostgres, "a schema may have any name, and keeps its journal apart") {
  BlockingJournal odd = openBlocking(server.address("Odd%22%3B%20drop%2C%20%27x%C3%A9"));
  BlockingJournal plain = openBlocking(address);
  odd.write({ada, events(1, 2)});
  CHECK(server.sql("select count(*) from \"Odd\"\"; drop, 'x\xc3\xa9\".actors") == "1");
  CHECK(plain.payloads(ada).empty());
  CHECK(plain->storeId() != odd->storeId());
}

TEST_CASE_METHOD(InPostgres, "the count of partitions is fixed when the store is created") {
  CHECK(must(open(address + "&partitions=5"))->leases()->partitionCount() == 5);
  CHECK(must(open(address))->leases()->partitionCount() == 5);
  CHECK(failsWith(open(address + "&partitions=6"), ErrorCode::Invalid, "has 5 partitions"));
}

TEST_CASE_METHOD(InPostgres, "nodes that start together create one store") {
  std::vector<std::future<std::string>> ids(3);
  for (auto& id : ids) {
    id =
        std::async(std::launch::async, [&] { return std::string(must(open(address))->storeId()); });
  }
  const std::string first = ids[0].get();
  CHECK(ids[1].get() == first);
  CHECK(ids[2].get() == first);
}

}  // namespace
}  // namespace perdure::test
