// Brokers on stores that are damaged, or that an earlier version wrote.
#include <fmt/format.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"
#include "queue/servers.hpp"
#include "support/catch.hpp"
#include "support/postgres_server.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using MessageIds = std::vector<std::uint64_t>;

template <class Done>
void napUntil(Done done) {
  for (int naps = 0; !done(); ++naps) {
    REQUIRE(naps < 6000);
    std::this_thread::sleep_for(10ms);
  }
}

struct StoredBroker {
  explicit StoredBroker(const std::string& journal)
      : system(must(System::start({.journal = journal, .log = [](auto&&...) {}}))),
        broker(must(queue::spawnBroker(
            *system, "queue",
            {.compactionBytes = 10'000, .beanstalk = {.listen = "127.0.0.1:0"}}))) {}

  template <class M, class... A>
  ReplyOf<M> ask(A... fields) {
    return must(system->blockOn(broker.ask<M>(fields...)));
  }

  static std::string bodyOf(std::uint64_t id) { return fmt::format("<{:04}>{:200}", id, ""); }

  /// Writes of 50, 1 and 200 messages, which a snapshot then covers, so that no restart reads them.
  void fill() {
    std::uint64_t id = 0;
    for (const std::size_t count : {50, 1, 200}) {
      std::vector<queue::Message> messages;
      while (messages.size() < count) messages.push_back({bodyOf(++id)});
      ask<queue::Send>("q", messages);
    }
    napUntil([&] { return system->metrics().snapshots > 0; });
  }

  /// Deletes all that it can receive, and gives the ids that did not come.
  MessageIds drain() {
    MessageIds missing;
    std::uint64_t next = 1;
    for (auto batch = ask<queue::Receive>("q", 20U); !batch.empty();
         batch = ask<queue::Receive>("q", 20U)) {
      for (const auto& message : batch) {
        REQUIRE(message.body == bodyOf(message.receipt.id));
        REQUIRE(message.attempts == 1);
        while (next++ < message.receipt.id) missing.push_back(next - 1);
      }
      ask<queue::Delete>(queue::receiptsOf(batch));
    }
    while (next <= 251) missing.push_back(next++);
    return missing;
  }

  MessageIds damagedLetters() {
    MessageIds ids;
    for (const auto& letter : ask<queue::ListDead>("q", 0U, 1000U)) {
      CHECK(letter.damaged);
      CHECK(letter.body.empty());
      ids.push_back(letter.id);
    }
    return ids;
  }

  std::unique_ptr<System> system;
  queue::Broker broker;
};

/// Flips a bit in the body of message `id`, and in any stale copy that the file holds.
void damageBody(const std::string& journal, std::uint64_t id) {
  std::fstream file(journal + "/data.mdb", std::ios::in | std::ios::out | std::ios::binary);
  std::ostringstream whole;
  whole << file.rdbuf();
  const std::string bytes = whole.str();
  const std::string body = StoredBroker::bodyOf(id);
  REQUIRE(bytes.find(body) != std::string::npos);
  for (auto at = bytes.find(body); at != std::string::npos; at = bytes.find(body, at + 1)) {
    file.seekp(static_cast<std::streamoff>(at + 20));
    file.put(static_cast<char>(body[20] ^ 1));
  }
}

TEST_CASE("a damaged body alone becomes a dead letter, which can be listed and discarded") {
  const MessageIds damaged = GENERATE(MessageIds{1}, MessageIds{51}, MessageIds{50, 51, 251});
  const TempDir directory;
  StoredBroker(directory.path()).fill();
  for (const auto id : damaged) damageBody(directory.path(), id);
  CHECK(StoredBroker(directory.path()).drain() == damaged);

  StoredBroker restarted(directory.path());
  CHECK(restarted.damagedLetters() == damaged);
  CHECK(restarted.ask<queue::Requeue>("q", damaged) == damaged.size());
  CHECK(restarted.ask<queue::Receive>("q").empty());
  CHECK(restarted.damagedLetters() == damaged);
  CHECK(restarted.ask<queue::Discard>("q", damaged) == damaged.size());
  CHECK(restarted.ask<queue::GetStats>().queues.empty());
}

TEST_CASE("two damaged bodies in one write cost that write's messages, and no others") {
  const TempDir directory;
  StoredBroker(directory.path()).fill();
  for (const std::uint64_t id : {3, 9}) damageBody(directory.path(), id);
  StoredBroker broker(directory.path());
  const auto missing = broker.drain();
  CHECK(missing.size() == 50);
  CHECK(missing.back() == 50);
  CHECK(broker.damagedLetters() == missing);
}

TEST_CASE("a damaged body does not pin the history, and its neighbours survive their copying") {
  const TempDir directory;
  StoredBroker(directory.path()).fill();
  damageBody(directory.path(), 7);
  {
    StoredBroker broker(directory.path());
    for (int round = 0; round < 10; ++round) {
      broker.ask<queue::Enqueue>("other", std::string(100'000, 'x'));
      broker.ask<queue::Delete>(queue::receiptsOf(broker.ask<queue::Receive>("other")));
    }
    napUntil([&] { return broker.ask<queue::GetStats>().historyBytes < 300'000; });
    CHECK(broker.damagedLetters() == MessageIds{7});
  }
  CHECK(StoredBroker(directory.path()).drain() == MessageIds{7});
}

TEST_CASE("a beanstalk worker and the command get past a damaged body") {
  const TempDir directory;
  StoredBroker(directory.path()).fill();
  damageBody(directory.path(), 1);
  const BrokerProcess broker(directory.path());
  TcpClient worker(broker.beanstalk());
  worker.ask("watch q");
  CHECK(worker.ask("reserve") == "INTERNAL_ERROR");
  CHECK(worker.ask("reserve") == "RESERVED 2 206\r\n" + StoredBroker::bodyOf(2));
  CHECK(runProgram(broker.command({"dead", "-q", "q"})).output == "1\t1\t\t\tdamaged\n");
  CHECK(runProgram(broker.command({"discard", "--all", "-q", "q"})).output == "1\n");
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("a damaged body in PostgreSQL alone becomes a dead letter") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  StoredBroker(server.address(schema)).fill();
  server.sql("update " + schema +
             ".runs set frames = set_byte(frames, position('<0007>' in frames) + 20, 33)"
             " where position('<0007>' in frames) > 0");
  StoredBroker broker(server.address(schema));
  CHECK(broker.drain() == MessageIds{7});
  CHECK(broker.damagedLetters() == MessageIds{7});
}
#endif

// `perdure queue serve` of version 0.1 wrote the fixture, and was killed while a beanstalk worker
// held "leased". Its snapshot is at event 13, and the events up to there are deleted.
TEST_CASE("a queue of version 0.1 opens from its snapshot, with its early events deleted") {
  const TempDir directory;
  const std::string journal = directory / "journal";
  const std::string fixture = PERDURE_QUEUE_FIXTURES "/compacted-1.export";
  REQUIRE(runProgram({PERDURE_COMMAND, "journal", "import", journal, fixture}).status == 0);
  CHECK(StoredBroker(journal).ask<queue::GetStats>().queues.at(0).delayed == 1);

  StoredBroker broker(journal);
  const auto dead = broker.ask<queue::ListDead>("default");
  REQUIRE(dead.size() == 1);
  CHECK(dead[0].body == "dead");
  std::string seen;
  for (int round = 0; round < 3; ++round) {
    const auto batch = broker.ask<queue::Receive>("default", 10U);
    for (const auto& m : batch) seen += fmt::format("{}/{}/{} ", m.body, m.key, m.attempts);
    broker.ask<queue::Delete>(queue::receiptsOf(batch));
  }
  CHECK(seen == "released//2 leased//2 first/k/1 last//1 second/k/1 ");
  CHECK(broker.ask<queue::GetStats>().queues.at(0).delayed == 1);
}

}  // namespace
}  // namespace perdure::test
