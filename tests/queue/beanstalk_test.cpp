// The beanstalk protocol of a real broker, beside the real beanstalkd.
#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"
#include "queue/servers.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

bool shows(const std::string& yaml, std::string_view entry) {
  return yaml.find(fmt::format("\n{}\n", entry)) != std::string::npos;
}

void awaitEntry(TcpClient& client, std::string_view command, std::string_view entry) {
  const auto deadline = std::chrono::steady_clock::now() + Process::patience;
  for (;;) {
    const auto reply = client.ask(command);
    if (shows(reply, entry)) return;
    if (std::chrono::steady_clock::now() > deadline) FAIL("no " << entry << " in " << reply);
    std::this_thread::sleep_for(2ms);
  }
}

std::size_t peakKilobytes(const Process& process) {
  std::ifstream status(fmt::format("/proc/{}/status", process.pid()));
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  std::size_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

struct Beanstalkd {
  Beanstalkd() { awaitListening(process, address); }
  std::string address = unusedAddress();
  Process process{
      {PERDURE_BEANSTALKD, "-l", "127.0.0.1", "-p", address.substr(address.find(':') + 1)}};
};

/// Without the values that depend on the clock or the process.
std::string comparable(const std::string& reply) {
  static const std::set<std::string> varying{"age",
                                             "time-left",
                                             "pause-time-left",
                                             "pid",
                                             "rusage-utime",
                                             "rusage-stime",
                                             "uptime",
                                             "binlog-records-written",
                                             "binlog-max-size",
                                             "cmd-stats"};
  if (!reply.starts_with("OK ")) return reply;
  std::istringstream lines(reply.substr(reply.find('\n')));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    const auto key = line.substr(0, line.find(':'));
    const bool serverId = key == "id" && line.size() == 20;
    text += (varying.contains(key) || serverId ? key : line) + '\n';
  }
  return text;
}

/// beanstalkd 1.12 leaves out the quotes that 1.13 puts around these values.
std::string withQuotes(std::string text) {
  for (const std::string_view key :
       {"\nname: ", "\ntube: ", "\nhostname: ", "\nos: ", "\nplatform: "}) {
    const auto found = text.find(key);
    if (found == std::string::npos || text[found + key.size()] == '"') continue;
    text.insert(text.find('\n', found + 1), "\"").insert(found + key.size(), "\"");
  }
  return text;
}

/// Commands that each get one reply at once. No time runs out during a test, and delays differ by
/// so much that their order does not depend on when they began.
class Babble {
 public:
  explicit Babble(unsigned seed) : random_(seed) {}
  std::size_t below(std::size_t bound) { return random_() % bound; }
  void heard(const std::string& reply, std::size_t client) {
    if (reply.starts_with("INSERTED ")) lastId_ = std::stoul(reply.substr(9));
    if (reply.starts_with("RESERVED ")) reserved_[client].push_back(std::stoul(reply.substr(9)));
  }

  std::string next(std::size_t client) {
    const auto tube = pick({"default", "a", "b", "c(1)", "d.$_+/;-"});
    const auto priority = pick({"0", "1", "1023", "1024", "4294967295"});
    auto& reserved = reserved_[client];
    const auto id =
        !reserved.empty() && below(2) == 0
            ? reserved[reserved.size() - 1 - below(std::min<std::size_t>(3, reserved.size()))]
            : lastId_ + 1 - below(std::min<std::size_t>(lastId_ + 1, 25));
    const auto delay = below(4) == 0 ? 1000 * (1 + (++delays_ * 7919) % 100'003) : 0;
    const auto body =
        pick({"", "x", "two\r\nlines", std::string("nul\0", 4), std::string(300, 'b')});
    // clang-format off
    switch (below(24)) {
      case 0: case 1: case 2: return fmt::format("put {} {} {} {}\r\n{}", priority, delay, 1000 + below(9), body.size(), body);
      case 3: case 4: case 5: return "reserve-with-timeout 0";
      case 6: case 7: case 8: case 9: return fmt::format("delete {}", id);
      case 10: return fmt::format("release {} {} {}", id, priority, delay);
      case 11: return fmt::format("bury {} {}", id, priority);
      case 12: case 13: return fmt::format("{} {}", pick({"touch", "kick-job", "reserve-job", "peek"}), id);
      case 14: return fmt::format("stats-job {}", id);
      case 15: return fmt::format("kick {}", below(3));
      case 16: case 17: return pick({"use ", "watch ", "ignore "}) + tube;
      case 18: return "stats-tube " + tube;
      case 19: return pick({"peek-ready", "peek-delayed", "peek-buried"});
      case 20: return pick({"stats", "list-tubes", "list-tube-used", "list-tubes-watched"});
      case 21: return fmt::format("pause-tube {} {}", tube, below(6) == 0 ? 5000 : 0);
      default: return mistake();
    }
    // clang-format on
  }

 private:
  std::string pick(const std::vector<std::string>& choices) {
    return choices[below(choices.size())];
  }

  std::string mistake() {
    if (below(20) == 0) return "put 0 0 1000 65536\r\n" + std::string(65536, 'j');
    if (below(20) == 0)
      return pick({"", "x", "PUT 0 0 1 1", std::string(222, 'x'), std::string(300, 'x'),
                   std::string("use a\0", 6)});
    const auto verb = pick({"put", "peek", "peek-ready", "delete", "release", "bury", "kick",
                            "kick-job", "touch", "stats", "stats-job", "stats-tube", "use", "watch",
                            "ignore", "list-tubes", "pause-tube", "reserve-job"});
    return verb +
           pick({"", " ", "x", " x", "  1", " 1 ", " -1", " +1", " 1x", " 1 4294967296", " 1 2 x",
                 " 18446744073709551616", " -a", " a b", " a\nb", " " + std::string(201, 'n')});
  }

  std::mt19937 random_;
  std::size_t lastId_ = 0;
  std::size_t delays_ = 0;
  std::map<std::size_t, std::vector<std::size_t>> reserved_;
};

/// Three clients of one server.
struct Party {
  explicit Party(std::string itsAddress) : address(std::move(itsAddress)) {
    for (std::size_t client = 0; client < clients.size(); ++client) connect(client);
  }
  void connect(std::size_t client) {
    if (clients[client]) {
      clients[client]->write("quit\r\n");
      REQUIRE(clients[client]->readToEnd().empty());
    }
    clients[client].emplace(address).ask("list-tube-used");
  }

  std::string address;
  std::array<std::optional<TcpClient>, 3> clients;
};

TEST_CASE("random conversations get the same replies from beanstalkd and from the broker") {
  const auto seed = GENERATE(range(0U, 3U)) + 3 * Catch::rngSeed();
  const TempDir directory;
  BrokerProcess broker(directory / "journal");
  awaitListening(broker.process(), broker.beanstalk());
  const Beanstalkd original;
  Party ours(broker.beanstalk());
  Party theirs(original.address);
  for (auto* party : {&ours, &theirs})
    awaitEntry(*party->clients[0], "stats", "current-connections: 3");

  Babble babble(seed);
  for (int turn = 0; turn < 200; ++turn) {
    const auto client = babble.below(3);
    if (babble.below(25) == 0) {
      ours.connect(client);
      theirs.connect(client);
    }
    // beanstalkd is asked one command at a time, and the broker is sent them all at once.
    std::vector<std::pair<std::string, std::string>> exchanges;
    std::string pipeline;
    for (auto count = 1 + babble.below(12); count > 0; --count) {
      const auto command = babble.next(client);
      exchanges.emplace_back(command, theirs.clients[client]->ask(command));
      babble.heard(exchanges.back().second, client);
      pipeline += command + "\r\n";
    }
    ours.clients[client]->write(pipeline);
    for (const auto& exchange : exchanges) {
      CAPTURE(seed, turn, client, exchange.first.substr(0, 80));
      REQUIRE(comparable(ours.clients[client]->readReply()) ==
              withQuotes(comparable(exchange.second)));
    }
  }
}

/// What depends on waiting, so that random conversations leave it out.
std::vector<std::string> converseInTime(const std::string& address) {
  std::vector<std::string> heard;
  TcpClient producer(address);
  TcpClient worker(address);
  TcpClient second(address);
  worker.write("reserve\r\n");
  awaitEntry(producer, "stats-tube default", "current-waiting: 1");
  heard.push_back(producer.ask("put 0 0 0 1\r\na"));
  heard.push_back(worker.readReply());
  heard.push_back(worker.ask("reserve"));
  heard.push_back(second.ask("reserve-with-timeout 10"));
  heard.push_back(worker.ask("delete 1"));
  heard.push_back(comparable(producer.ask("stats-job 1")));
  heard.push_back(second.ask("delete 1"));

  heard.push_back(producer.ask("pause-tube default 1"));
  heard.push_back(producer.ask("put 0 0 100 1\r\nb"));
  heard.push_back(producer.ask("put 1 1 100 1\r\nc"));
  heard.push_back(second.ask("watch empty"));
  heard.push_back(second.ask("ignore default"));
  second.write("reserve-with-timeout 1\r\nreserve\r\nlist-tube-used\r\n");
  heard.push_back(worker.ask("reserve"));
  heard.push_back(worker.ask("reserve"));
  heard.push_back(second.readReply());
  awaitEntry(producer, "stats-tube empty", "current-waiting: 1");
  second.closeOutput();
  heard.push_back(second.readToEnd());
  return heard;
}

TEST_CASE("waits, timeouts, pauses and a half-closed connection end as they do in beanstalkd") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  const auto ours = converseInTime(broker.beanstalk());
  // On a busy machine beanstalkd now and then fails to end a time to run.
  std::vector<std::string> theirs;
  for (int attempt = 0; attempt < 3 && theirs != ours; ++attempt) {
    const Beanstalkd original;
    theirs = converseInTime(original.address);
    for (auto& reply : theirs) reply = withQuotes(reply);
  }
  CHECK(ours == theirs);
}

TEST_CASE("Ruby's beaneater runs a producer and a worker") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  const auto outcome = runProgram({PERDURE_RUBY, PERDURE_BEANEATER_SCRIPT, broker.beanstalk()});
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(outcome.output ==
        "flaky 0\nflaky 1\npoison 0\nlast 0\nburied poison, kicked 1\nready 1, delayed 1\ndefault "
        "mail\n");
}

TEST_CASE("jobs survive a kill in their states, except that reserved ones are ready again") {
  const TempDir directory;
  BrokerProcess broker(directory / "journal");
  TcpClient before(broker.beanstalk());
  for (const char* command : {"put 1 0 999 1\r\na", "put 2 0 999 1\r\nb", "put 3 999 999 1\r\nc",
                              "reserve", "bury 1 7", "reserve"})
    before.ask(command);
  broker.restart(SIGKILL);
  TcpClient after(broker.beanstalk());
  CHECK(after.ask("peek-buried") == "FOUND 1 1\r\na");
  CHECK(after.ask("peek-delayed") == "FOUND 3 1\r\nc");
  CHECK(after.ask("reserve-with-timeout 0") == "RESERVED 2 1\r\nb");
  CHECK(shows(after.ask("stats-job 2"), "reserves: 2"));

  broker.process().signal(SIGUSR1);
  awaitEntry(after, "stats", "draining: true");
  CHECK(after.ask("put 0 0 1 1\r\nd") == "DRAINING");
  CHECK(after.ask("delete 2") == "DELETED");
}

TEST_CASE("an endless line, an endless body and a cut-off one cost little and store nothing") {
  const TempDir directory;
  BrokerProcess broker(directory / "journal");
  TcpClient client(broker.beanstalk());
  const auto before = peakKilobytes(broker.process());
  const std::string megabyte(1 << 20, 'x');
  for (const auto& [start, reply] :
       {std::pair{"", "BAD_FORMAT"}, {"put 0 0 1 67108864\r\n", "JOB_TOO_BIG"}}) {
    client.write(start);
    for (int i = 0; i < 64; ++i) client.write(megabyte);
    CHECK(client.ask("") == reply);
  }
  TcpClient cutOff(broker.beanstalk());
  cutOff.write("put 0 0 1 10\r\nabc");
  cutOff.closeOutput();
  CHECK(cutOff.readToEnd().empty());
  CHECK(shows(client.ask("stats"), "total-jobs: 0"));
  if (!PERDURE_SANITIZED) CHECK(peakKilobytes(broker.process()) - before < 16'000);
}

TEST_CASE("a client that never reads is disconnected, and its job goes to another") {
  const TempDir directory;
  const auto system = must(System::start({.journal = directory / "journal"}));
  const auto broker = must(queue::spawnBroker(
      *system, "broker", {.beanstalk = {.listen = "127.0.0.1:0", .writeTimeout = 300ms}}));
  const auto address = must(system->blockOn(broker.ask<queue::GetBeanstalkAddress>()));
  TcpClient deaf(address);
  deaf.ask("put 0 0 9999 60000\r\n" + std::string(60'000, 'x'));
  deaf.ask("reserve");
  std::string peeks;
  for (int i = 0; i < 5000; ++i) peeks += "peek 1\r\n";
  deaf.write(peeks);
  TcpClient other(address);
  CHECK(other.ask("reserve").starts_with("RESERVED 1 "));
  const auto stats = other.ask("stats");
  CHECK(shows(stats, "current-connections: 1"));
  CHECK(std::stoi(stats.substr(stats.find("cmd-peek:") + 9)) < 1000);
}

TEST_CASE("a broker whose beanstalk port is taken says so once, and serves when it is free") {
  const TempDir directory;
  const Channel<std::string> warnings(10);
  Options options{.journal = directory / "journal", .logLevel = LogLevel::Warning};
  options.limits.stall = Duration::max();
  options.log = [warnings](LogLevel, std::string_view line) {
    warnings.trySend(std::string(line));
  };
  const auto system = must(System::start(std::move(options)));
  const auto first =
      must(queue::spawnBroker(*system, "first", {.beanstalk = {.listen = "127.0.0.1:0"}}));
  const auto address = must(system->blockOn(first.ask<queue::GetBeanstalkAddress>()));
  const auto second =
      must(queue::spawnBroker(*system, "second", {.beanstalk = {.listen = address}}));
  CHECK_THAT(must(system->blockOn(warnings.receive())),
             Catch::Matchers::StartsWith("the queue does not serve beanstalk"));
  std::this_thread::sleep_for(1500ms);
  first.stop();
  while (!system->blockOn(second.ask<queue::GetBeanstalkAddress>())) {
    std::this_thread::sleep_for(20ms);
  }
  CHECK(TcpClient(address).ask("put 0 0 1 1\r\nx") == "INSERTED 1");
  warnings.close();
  CHECK_FALSE(system->blockOn(warnings.receive()));
}

TEST_CASE("5,000 connections wait at once, and are served in turn") {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  const TempDir directory;
  const BrokerProcess broker(directory / "journal");
  TcpClient producer(broker.beanstalk());
  std::deque<TcpClient> workers;
  std::string puts;
  for (int i = 1; i <= 5000; ++i) {
    workers.emplace_back(broker.beanstalk()).write("reserve\r\n");
    puts += "put 0 0 999 0\r\n\r\n";
    // A connection that overflows the kernel's backlog would wait for a second.
    if (i % 500 == 0) awaitEntry(producer, "stats", fmt::format("current-waiting: {}", i));
  }
  producer.write(puts);
  std::set<std::string> jobs;
  for (auto& worker : workers) jobs.insert(worker.readReply());
  CHECK(jobs.size() == 5000);
}

TEST_CASE("running out of descriptors makes new clients wait and harms nobody") {
  const TempDir directory;
  const BrokerProcess broker(directory / "journal", {},
                             {"/bin/sh", "-c", "ulimit -n 64 && exec \"$@\"", "sh"});
  TcpClient first(broker.beanstalk());
  std::deque<TcpClient> crowd;
  for (int i = 0; i < 100; ++i) crowd.emplace_back(broker.beanstalk());
  TcpClient last(broker.beanstalk());
  last.write("reserve\r\n");
  CHECK(first.ask("put 0 0 999 1\r\na") == "INSERTED 1");
  CHECK(shows(first.ask("stats"), "current-jobs-ready: 1"));
  crowd.clear();
  CHECK(last.readReply() == "RESERVED 1 1\r\na");
}

}  // namespace
}  // namespace perdure::test
