// `perdure queue`, and brokers on real stores.
#include <fmt/format.h>

#include <csignal>
#include <filesystem>
#include <list>
#include <set>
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
using Catch::Matchers::StartsWith;

std::string numberedLines(int from, int to) {
  std::string lines;
  for (int number = from; number < to; ++number) lines += std::to_string(number) + '\n';
  return lines;
}

std::string outputOf(const BrokerProcess& broker, std::vector<std::string> arguments,
                     std::string_view input = {}) {
  const auto outcome = runProgram(broker.command(std::move(arguments)), input);
  INFO(outcome.errors);
  REQUIRE(outcome.status == 0);
  return outcome.output;
}

bool refuses(std::vector<std::string> command, std::string_view words,
             std::string_view input = {}) {
  const auto outcome = runProgram(std::move(command), input);
  UNSCOPED_INFO(outcome.errors);
  return outcome.status != 0 && outcome.errors.find(words) != std::string::npos;
}

TEST_CASE("send and receive carry on by themselves when the broker is stopped and restarted") {
  const TempDir directory;
  BrokerProcess broker(directory / "journal");
  Process sender(broker.command({"send"}));
  Process receiver(broker.command({"receive"}));
  sender.write("one\n");
  CHECK(receiver.readLine() == "one");
  outputOf(broker, {"send", "--queue", "other", "--priority", "9"}, "kept\n\nno newline");
  CHECK(broker.restart(SIGTERM) == 0);
  sender.write("two\n");
  CHECK(receiver.readLine() == "two");
  CHECK(sender.wait().status == 0);
  receiver.signal(SIGINT);
  CHECK(receiver.wait().status == 0);
  CHECK(outputOf(broker, {"receive", "-q", "other", "--count", "2"}) == "kept\n\n");
  CHECK(outputOf(broker, {"receive", "-q", "other", "--wait", "0"}) == "no newline\n");
}

TEST_CASE("receive keeps its messages while its output is blocked, and can be stopped then") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal", {"--visibility", "0.5"});
  const std::string line = std::string(200'000, 'x') + '\n';  // more than a pipe holds
  outputOf(broker, {"send"}, line);
  outputOf(broker, {"send", "-q", "unread"}, line);
  Process slow(broker.command({"receive", "--wait", "0"}));
  Process stuck(broker.command({"receive", "-q", "unread"}));
  while (outputOf(broker, {"stats"}).find("unread           0") == std::string::npos) {
  }
  stuck.signal(SIGTERM);
  for (int naps = 0; stuck.running() && naps < 600; ++naps) std::this_thread::sleep_for(50ms);
  CHECK(!stuck.running());
  const auto outcome = slow.wait();
  CHECK(outcome.errors.empty());
  CHECK(outcome.output.size() == line.size());
}

TEST_CASE("a broker that is killed under load loses no acknowledged message") {
  constexpr int kills = 4;
  constexpr int linesPerLife = 1500;
  const TempDir directory;
  BrokerProcess broker(directory / "journal", {"--visibility", "0.5", "--max-attempts", "0"});
  Process sender(broker.command({"send"}));
  Process receiver(broker.command({"receive"}));
  std::set<std::string> lines;
  std::vector<std::string> inserted;
  for (int life = 0; life < kills; ++life) {
    sender.write(numberedLines(life * linesPerLife, (life + 1) * linesPerLife));
    while (std::ssize(lines) < life * linesPerLife + 300) lines.insert(receiver.readLine().value());
    TcpClient producer(broker.beanstalk());
    producer.ask("use jobs");
    for (int i = 0; i < 400; ++i) producer.write("put 0 0 9 3\r\njob\r\n");
    for (int i = 0; i < 100; ++i) inserted.push_back(producer.readReply().substr(9));
    broker.restart(SIGKILL);
  }
  CHECK(sender.wait().status == 0);
  while (std::ssize(lines) < kills * linesPerLife) lines.insert(receiver.readLine().value());
  TcpClient inspector(broker.beanstalk());
  for (const auto& id : inserted)
    REQUIRE(inspector.ask("peek " + id) == "FOUND " + id + " 3\r\njob");
}

#ifdef PERDURE_POSTGRES_BIN
/// The process that holds the broker is the one that serves beanstalk clients.
pid_t activePid(const std::string& address) {
  const auto system = must(System::start({.peers = {{address, address}}}));
  const auto broker = system->remote<queue::Protocol>(address + "/queue");
  for (int attempt = 1;; ++attempt) {
    try {
      TcpClient client(must(system->blockOn(broker.ask<queue::GetBeanstalkAddress>())));
      const auto stats = client.ask("stats");
      return std::stoi(stats.substr(stats.find("pid:") + 4));
    } catch (const std::runtime_error&) {
      // The nodes may still be sharing out their actors.
      if (attempt == 10) throw;
    }
  }
}

TEST_CASE("clients that know two brokers on one journal carry on when the active one is killed") {
  const PostgresServer database;
  const std::vector<std::string> common{"--lease", "2", "--visibility", "1", "--max-attempts", "0"};
  const auto named = [&](const char* name) {
    auto flags = common;
    flags.insert(flags.end(), {"--name", name});
    return flags;
  };
  BrokerProcess first(database.address("queue"), named("first"));
  BrokerProcess second(database.address("queue"), named("second"));
  Process sender(second.command({"send", "--broker", first.address()}));
  Process receiver(second.command({"receive", "--broker", first.address()}));
  std::set<std::string> lines;
  sender.write(numberedLines(0, 1000));
  while (lines.size() < 300) lines.insert(receiver.readLine().value());
  (activePid(second.address()) == first.process().pid() ? first : second).process().signal(SIGKILL);
  sender.write(numberedLines(1000, 2000));
  CHECK(sender.wait().status == 0);
  while (lines.size() < 2000) lines.insert(receiver.readLine().value());
}

TEST_CASE("nodes that listen on relative paths reach each other from different directories") {
  const PostgresServer database;
  const TempDir directory;
  std::list<Process> nodes;
  for (const std::string name : {"a", "b"}) {
    std::filesystem::create_directory(directory / name);
    Process& node = nodes.emplace_back(std::vector<std::string>{
        "/usr/bin/env", "-C", directory / name, PERDURE_COMMAND, "queue", "serve", "--journal",
        database.address("queue"), "--name", name, "--listen", "unix:" + name + ".sock"});
    while (node.readLine().value() != "ready") {
    }
  }
  // One of the two has to pass the message on.
  for (const char* socket : {"a/a.sock", "b/b.sock"}) {
    const std::string address = "unix:" + directory / socket;
    CHECK(runProgram({PERDURE_COMMAND, "queue", "send", "--broker", address}, "job\n").status == 0);
  }
}
#endif

TEST_CASE("dead letters are counted, listed, requeued and discarded") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  outputOf(broker, {"send", "--key", "k"}, "a\tb\nsecond\nthird\nfourth\n");
  TcpClient worker(broker.beanstalk());
  for (const char* command : {"reserve", "bury 1 0", "reserve", "bury 2 0", "reserve", "bury 3 0"})
    worker.ask(command);
  CHECK(outputOf(broker, {"stats"}) ==
        "queue        ready    blocked    delayed  in-flight       dead      bytes  receivers\n"
        "default          1          0          0          0          3         24          0\n");
  CHECK(outputOf(broker, {"dead"}) == "1\t1\tk\ta\\x09b\n2\t1\tk\tsecond\n3\t1\tk\tthird\n");
  CHECK(refuses(broker.command({"discard", "2", "4"}), "1 of the ids are not dead letters"));
  CHECK(outputOf(broker, {"requeue", "--all"}) == "2\n");
  CHECK(outputOf(broker, {"receive", "--wait", "0"}) == "a\tb\nthird\nfourth\n");
}

TEST_CASE("the queue commands say what is wrong") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  CHECK(refuses(broker.command({"send"}),
                "longer than 1048576 bytes; at least the first 1 lines are stored",
                "ok\n" + std::string((1 << 20) + 1, 'x')));
  CHECK(refuses(broker.command({"receive", "-q", "a b"}), "a queue's name"));
  CHECK(refuses(broker.command({"send", "--delay", "nan"}), "--delay"));
  CHECK(refuses(broker.command({"requeue"}), "--all"));
  const auto nowhere = unusedAddress();
  CHECK(refuses({PERDURE_COMMAND, "queue", "stats", "--broker", nowhere}, nowhere));
  const auto serve = [&](std::string flag, std::string address) {
    std::vector<std::string> command{PERDURE_COMMAND,      "queue", "serve",           "--journal",
                                     directory / "second", flag,    std::move(address)};
    if (flag != "--listen") command.insert(command.end(), {"--listen", "127.0.0.1:0"});
    return command;
  };
  for (const char* flag : {"--listen", "--beanstalk", "--metrics"})
    CHECK(refuses(serve(flag, "0.0.0.0:0"), "insecure"));
  CHECK(refuses(serve("--beanstalk", broker.beanstalk()), broker.beanstalk()));
  const auto taken = runProgram(serve("--listen", broker.address()));
  CHECK(taken.status == 1);
  CHECK(taken.errors.find("cannot listen") != std::string::npos);
  CHECK(taken.errors.find("cannot listen") == taken.errors.rfind("cannot listen"));
}

std::string httpGet(const std::string& address, std::string_view path) {
  TcpClient client(address);
  client.write(
      fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", path, address));
  return client.readToEnd();
}

TEST_CASE("the metrics pass promtool") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  outputOf(broker, {"send", "-q", "a(1)"}, "x\ny\n");
  CHECK_THAT(httpGet(broker.metrics(), "/"), StartsWith("HTTP/1.1 404"));
  const auto response = httpGet(broker.metrics(), "/metrics");
  REQUIRE_THAT(response, StartsWith("HTTP/1.1 200"));
  const auto text = response.substr(response.find("\r\n\r\n") + 4);
  CAPTURE(text);
  CHECK(text.find("perdure_queue_messages{queue=\"a(1)\",state=\"ready\"} 2\n") !=
        std::string::npos);
  const auto outcome = runProgram({PERDURE_PROMTOOL, "check", "metrics"}, text);
  CAPTURE(outcome.output, outcome.errors);
  CHECK(outcome.status == 0);
}

/// A broker on LMDB in this process, whose queue "q" holds numbered messages of 8 kB.
struct Embedded {
  explicit Embedded(Options options, queue::BrokerOptions brokerOptions = {})
      : system(must(System::start(std::move(options)))),
        broker(must(queue::spawnBroker(*system, "broker", std::move(brokerOptions)))) {}

  static std::string bodyOf(std::uint64_t id) { return fmt::format("{:8000}", id); }

  Result<void> send() {
    std::vector<queue::Message> messages;
    while (messages.size() < 50) messages.push_back({bodyOf(sent + messages.size() + 1)});
    return system->blockOn(broker.ask<queue::Send>("q", messages))
        .map([&](queue::Accepted accepted) { sent += accepted.count; });
  }
  /// Receives a batch and deletes it, but for the message `spared`.
  bool consume(std::uint64_t spared = 0) {
    auto batch = must(system->blockOn(broker.ask<queue::Receive>("q", 50U, 0s, 1h)));
    REQUIRE(
        std::ranges::all_of(batch, [](const auto& m) { return m.body == bodyOf(m.receipt.id); }));
    std::erase_if(batch, [&](const auto& message) { return message.receipt.id == spared; });
    REQUIRE(must(system->blockOn(broker.ask<queue::Delete>(queue::receiptsOf(batch)))).empty());
    return !batch.empty();
  }

  std::unique_ptr<System> system;
  queue::Broker broker;
  std::uint64_t sent = 0;
};

Task<Result<void>> sendOne(queue::Broker broker) {
  queue::Sender sender({broker}, "after");
  PERDURE_CHECK(co_await sender.send(std::string(100'000, 'x')));
  co_return co_await timeout(1min, sender.flush());
}

/// A broker stops short of filling its store, so the limit is lowered afterwards.
Options filledTo(std::uint64_t limit, const TempDir& directory) {
  Options options{.journal = directory / "journal"};
  for (Embedded filled(options); filled.system->metrics().storeBytes < limit;) must(filled.send());
  options.maxJournalBytes = limit;
  return options;
}

TEST_CASE("a full store refuses sends, lets the queue drain, and then takes sends again") {
  const TempDir directory;
  const Options options = filledTo(8 << 20, directory);
  Embedded queue(
      options,
      {.cacheBytes = 0, .compactionBytes = 1 << 30, .beanstalk = {.listen = "127.0.0.1:0"}});
  CHECK(failsWith(queue.send(), ErrorCode::Full));
  TcpClient client(must(queue.system->blockOn(queue.broker.ask<queue::GetBeanstalkAddress>())));
  CHECK(client.ask("put 0 0 1 1\r\nx") == "OUT_OF_MEMORY");
  CHECK(client.ask("reserve-job 2").starts_with("RESERVED 2 "));
  CHECK(client.ask("delete 2") == "DELETED");
  while (queue.consume(1)) {
  }
  CHECK(queue.system->blockOn(sendOne(queue.broker)));
  CHECK(client.ask("peek 1") == "FOUND 1 8000\r\n" + Embedded::bodyOf(1));
}

TEST_CASE("a full queue can be received and released for longer than its store would last") {
  const TempDir directory;
  Options options{.journal = directory / "journal"};
  options.maxJournalBytes = 1 << 20;
  Embedded queue(options, {.defaults = {.maxAttempts = 0}});
  const auto ask = [&](auto request) { return queue.system->blockOn(queue.broker.ask(request)); };
  const std::vector<queue::Message> some(100, {std::string(GENERATE(1, 200), 'x')});
  Result<queue::Accepted> sent;
  while (sent) sent = ask(queue::Send{"q", some});
  CHECK(failsWith(sent, ErrorCode::Full, "40% of the journal's limit"));

  // These write more than the limit over again.
  std::uint64_t mostBytes = 0;
  for (std::size_t released = 0; released < 400'000;) {
    const auto batch = must(ask(queue::Receive{"q", 4096U}));
    REQUIRE(must(ask(queue::Release{queue::receiptsOf(batch)})).empty());
    released += batch.size();
    mostBytes = std::max(mostBytes, queue.system->metrics().storeBytes);
  }
  CHECK(mostBytes < 2 * options.maxJournalBytes);
}

TEST_CASE("a broker on a full store deletes its history even if nobody tries to send") {
  const TempDir directory;
  Embedded queue(filledTo(4 << 20, directory), {.compactionBytes = 1 << 30});
  const auto history = [&] {
    return must(queue.system->blockOn(queue.broker.ask<queue::GetStats>())).historyBytes;
  };
  const auto before = history();
  queue.consume();
  for (int naps = 0; history() >= before && naps < 3000; ++naps) std::this_thread::sleep_for(10ms);
  CHECK(history() < before);
}

TEST_CASE(
    "the store levels off under traffic at a constant depth, with one message never deleted") {
  const TempDir directory;
  Embedded queue({.journal = directory / "journal"}, {.compactionBytes = 1 << 20});
  for (int i = 0; i < 3; ++i) must(queue.send());
  for (int round = 0; round < 100; ++round) {
    must(queue.send());
    queue.consume(1);
  }
  std::uintmax_t bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(directory / "journal"))
    bytes += file.file_size();
  CHECK(bytes < queue.sent * 8000 / 2);
}

}  // namespace
}  // namespace perdure::test
