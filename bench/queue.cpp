// Send, receive and delete over loopback. Every server is a process of its own that syncs before it
// answers, and every client works in rounds: send a window of messages, receive them, delete them.
#include <fmt/format.h>

#include <atomic>
#include <iterator>
#include <random>
#include <thread>

#include "harness/bench.hpp"
#include "perdure/perdure.hpp"
#include "perdure/queue/queue.hpp"
#include "queue/servers.hpp"

namespace perdure::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t queueBodySize = 100;

struct Traffic {
  std::size_t window = 0;
  std::size_t rounds = 0;
  /// Messages that wait ahead of the first round's.
  std::size_t backlog = 0;
};

template <class Round>
Sample timeRounds(Traffic traffic, Round round) {
  Latencies latencies;
  const auto start = Clock::now();
  for (std::size_t i = 0; i < traffic.rounds; ++i) {
    const auto began = Clock::now();
    round();
    latencies.add(Clock::now() - began);
  }
  return {.value = ratePerSecond(traffic.window * traffic.rounds, start),
          .latency = latencies.percentiles()};
}

Task<Result<void>> sendMessages(queue::Sender& sender, std::size_t count, std::size_t size) {
  const std::string body(size, 'x');
  for (std::size_t i = 0; i < count; ++i) PERDURE_CHECK(co_await sender.send(body));
  co_return co_await sender.flush();
}

Task<Result<Sample>> cycleMessages(queue::Broker broker, Traffic traffic) {
  queue::Sender sender({broker}, "q");
  queue::Receiver receiver({broker}, "q");
  PERDURE_CHECK(co_await sendMessages(sender, traffic.backlog, queueBodySize));
  Latencies latencies;
  std::uint64_t lastId = 0;
  const auto start = Clock::now();
  for (std::size_t i = 0; i < traffic.rounds; ++i) {
    const auto began = Clock::now();
    PERDURE_CHECK(co_await sendMessages(sender, traffic.window, queueBodySize));
    PERDURE_TRY(const auto messages,
                co_await receiver.receive(static_cast<std::uint32_t>(traffic.window)));
    expect(messages.size() == traffic.window, "a full window");
    for (const auto& message : messages) {
      expect(message.receipt.id == ++lastId && message.body.size() == queueBodySize,
             "each message once, in order");
    }
    PERDURE_TRY(const auto stale, co_await receiver.remove(queue::receiptsOf(messages)));
    expect(stale.empty(), "every message to be deleted");
    latencies.add(Clock::now() - began);
  }
  co_return Sample{.value = ratePerSecond(traffic.window * traffic.rounds, start),
                   .latency = latencies.percentiles()};
}

/// Runs `client` against `perdure queue serve` with its default options.
template <class Job>
Measure againstBroker(Task<Result<Sample>> (*client)(queue::Broker, Job), Job job) {
  return [client, job](const std::string& directory) {
    const test::BrokerProcess server(directory + "/journal");
    const auto system = must(System::start(
        {.peers = {{server.address(), server.address()}}, .logLevel = LogLevel::Warning}));
    return must(
        system->blockOn(client(system->remote<queue::Protocol>(server.address() + "/queue"), job)));
  };
}

Measure perdureQueue(Traffic traffic) { return againstBroker(cycleMessages, traffic); }

/// A backlog whose messages have random priorities, so that neighbours in the journal leave far
/// apart. With one priority it is first in, first out.
struct PriorityBacklog {
  static constexpr std::size_t bodySize = 1000;

  std::size_t messages = 0;
  std::uint32_t priorities = 1;
};

/// Only the receiving and deleting are timed, down to the last message.
Task<Result<Sample>> drainBacklog(queue::Broker broker, PriorityBacklog backlog) {
  queue::Sender sender({broker}, "q");
  std::minstd_rand random(backlog.priorities);
  std::vector<std::uint32_t> priorities(backlog.messages);
  const std::string body(PriorityBacklog::bodySize, 'x');
  for (auto& priority : priorities) {
    priority = static_cast<std::uint32_t>(random() % backlog.priorities);
    PERDURE_CHECK(co_await sender.send(body, "", priority));
  }
  PERDURE_CHECK(co_await sender.flush());

  queue::Receiver receiver({broker}, "q");
  std::pair<std::uint32_t, std::uint64_t> last;
  const auto start = Clock::now();
  for (std::size_t done = 0; done < backlog.messages;) {
    PERDURE_TRY(const auto messages, co_await receiver.receive(1000));
    for (const auto& message : messages) {
      const auto id = message.receipt.id;
      const std::pair place(priorities.at(id - 1), id);
      expect(last < place && message.body == body, "each message once, by priority");
      last = place;
    }
    PERDURE_TRY(const auto stale, co_await receiver.remove(queue::receiptsOf(messages)));
    expect(stale.empty(), "every message to be deleted");
    done += messages.size();
  }
  co_return Sample{.value = ratePerSecond(backlog.messages, start)};
}

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string portOf(const std::string& address) { return address.substr(address.find(':') + 1); }

Sample cycleJobs(const std::string& address, Traffic traffic) {
  test::TcpClient client(address);
  const auto puts = repeated(
      fmt::format("put 0 0 60 {}\r\n{}\r\n", queueBodySize, std::string(queueBodySize, 'x')),
      traffic.window);
  const auto reserves = repeated("reserve\r\n", traffic.window);
  return timeRounds(traffic, [&] {
    client.write(puts);
    for (std::size_t i = 0; i < traffic.window; ++i)
      expect(client.readLine().starts_with("INSERTED "), "INSERTED");
    client.write(reserves);
    std::string deletes;
    for (std::size_t i = 0; i < traffic.window; ++i) {
      const auto line = client.readLine();
      expect(line.starts_with("RESERVED "), "RESERVED");
      deletes.append("delete").append(line.substr(8, line.rfind(' ') - 8)).append("\r\n");
      client.read(queueBodySize + 2);
    }
    client.write(deletes);
    for (std::size_t i = 0; i < traffic.window; ++i)
      expect(client.readLine() == "DELETED", "DELETED");
  });
}

Measure perdureBeanstalk(Traffic traffic) {
  return [traffic](const std::string& directory) {
    const test::BrokerProcess server(directory + "/journal");
    return cycleJobs(server.beanstalk(), traffic);
  };
}

Baseline beanstalkd(Traffic traffic) {
  const auto measure = [traffic](const std::string& directory) {
    const auto address = test::unusedAddress();
    const test::Process server(
        {PERDURE_BEANSTALKD, "-l", "127.0.0.1", "-p", portOf(address), "-b", directory, "-f", "0"});
    test::awaitListening(server, address);
    return cycleJobs(address, traffic);
  };
  const bool found = !std::string_view(PERDURE_BEANSTALKD).empty();
  return {"beanstalkd -f 0", found ? Measure(measure) : nullptr, "beanstalkd"};
}

std::string redisWords(std::initializer_list<std::string_view> words) {
  std::string bytes;
  for (const auto word : words)
    fmt::format_to(std::back_inserter(bytes), "${}\r\n{}\r\n", word.size(), word);
  return bytes;
}

std::string redisCommand(std::initializer_list<std::string_view> words) {
  return fmt::format("*{}\r\n{}", words.size(), redisWords(words));
}

std::string redisTransaction(std::string_view commands) {
  return fmt::format("{}{}{}", redisCommand({"MULTI"}), commands, redisCommand({"EXEC"}));
}

/// Redis is given its best. One command reads the window, one acknowledges it and one deletes it.
/// A step of several commands is one pipelined MULTI, which costs one sync however long it is.
Sample cycleEntries(const std::string& address, Traffic traffic) {
  test::TcpClient client(address);
  const auto skipLines = [&](std::size_t count) {
    while (count-- > 0) expect(!client.readLine().starts_with('-'), "no error from Redis");
  };
  // An OK, a QUEUED for each command, and the length of the array of replies.
  const auto skipTransaction = [&](std::size_t commands) { skipLines(commands + 2); };
  client.write(redisCommand({"XGROUP", "CREATE", "q", "g", "0", "MKSTREAM"}));
  skipLines(1);
  const auto window = std::to_string(traffic.window);
  const auto add = redisCommand({"XADD", "q", "*", "b", std::string(queueBodySize, 'x')});
  const auto adds = traffic.window == 1 ? add : redisTransaction(repeated(add, traffic.window));
  const auto read =
      redisCommand({"XREADGROUP", "GROUP", "g", "c", "COUNT", window, "STREAMS", "q", ">"});
  return timeRounds(traffic, [&] {
    client.write(adds);
    if (traffic.window > 1) skipTransaction(traffic.window);
    skipLines(2 * traffic.window);
    client.write(read);
    skipLines(4);
    expect(client.readLine() == "*" + window, "a full window");
    std::string ids;
    for (std::size_t i = 0; i < traffic.window; ++i) {
      skipLines(2);
      ids += redisWords({client.readLine()});
      skipLines(5);
    }
    client.write(redisTransaction(fmt::format("*{}\r\n{}{}*{}\r\n{}{}", traffic.window + 3,
                                              redisWords({"XACK", "q", "g"}), ids,
                                              traffic.window + 2, redisWords({"XDEL", "q"}), ids)));
    skipTransaction(2);
    for (int i = 0; i < 2; ++i)
      expect(client.readLine() == ":" + window, "every entry to be deleted");
  });
}

/// It takes no snapshots and never rewrites its log, so it does not fork while it is measured.
Baseline redisStreams(Traffic traffic) {
  const auto measure = [traffic](const std::string& directory) {
    const auto address = test::unusedAddress();
    const test::Process server({PERDURE_REDIS, "--bind", "127.0.0.1", "--port", portOf(address),
                                "--dir", directory, "--save", "", "--appendonly", "yes",
                                "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"},
                               {.logFile = directory + "/log"});
    test::awaitListening(server, address);
    return cycleEntries(address, traffic);
  };
  const bool found = !std::string_view(PERDURE_REDIS).empty();
  return {"Redis Streams", found ? Measure(measure) : nullptr, "redis-server"};
}

void queueThroughput(Bench& bench) {
  const Traffic wide{1000, bench.scaled(400)};
  const Traffic single{1, bench.scaled(2000)};
  // It syncs once for each command, however many are in flight.
  const auto slowPeer = beanstalkd({wide.window, bench.scaled(5)});
  const std::string unit = "messages/s";
  bench.compare(
      {.unit = unit, .ours = perdureQueue(wide), .baselines = {redisStreams(wide), slowPeer}});
  bench.compare({.variant = "one",
                 .unit = unit,
                 .ours = perdureQueue(single),
                 .baselines = {redisStreams(single), beanstalkd(single)}});
  bench.compare({.variant = "beanstalk",
                 .unit = unit,
                 .ours = perdureBeanstalk({wide.window, bench.scaled(300)}),
                 .baselines = {slowPeer}});
  // Three times the broker's cache of bodies.
  const auto backlog = bench.scaled(100'000);
  bench.compare(
      {.variant = "priorities",
       .unit = unit,
       .ours = againstBroker(drainBacklog, PriorityBacklog{backlog, 1000}),
       .baselines = {{"FIFO", againstBroker(drainBacklog, PriorityBacklog{backlog, 1})}}});
}

Task<Result<void>> fillQueue(queue::Broker broker, std::size_t count) {
  queue::Sender sender({broker}, "q");
  co_return co_await sendMessages(sender, count, 1024);
}

/// The broker is in this process, so the peak includes its snapshots, a restart and the client.
Sample backlogMemory(const std::string& directory, std::size_t count) {
  std::atomic<std::size_t> peak = 0;
  const std::jthread watcher([&peak](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(5ms))
      peak = std::max(peak.load(), anonymousMemory());
  });
  Options options{.journal = directory + "/journal"};
  options.maxJournalBytes = 3072 * count + (std::size_t{1} << 30);
  auto system = must(System::start(options));
  must(system->blockOn(fillQueue(must(queue::spawnBroker(*system, "queue")), count)));
  system.reset();

  const auto start = Clock::now();
  system = must(System::start(options));
  const auto broker = must(queue::spawnBroker(*system, "queue")).withTimeout(Duration::max());
  expect(must(system->blockOn(broker.ask<queue::GetStats>())).queues.at(0).ready == count,
         "every message to be waiting");
  return {.value = static_cast<double>(peak) / (1 << 20),
          .details = {{"s to restart", secondsSince(start)}}};
}

void queueDepth(Bench& bench) {
  // The rounds go through the backlog twice, so that its bodies come from the journal.
  const Traffic deep{1000, bench.scaled(2000), bench.scaled(1'000'000)};
  bench.compare({.variant = "rate",
                 .unit = "messages/s",
                 .ours = perdureQueue(deep),
                 .baselines = {{"an empty queue", perdureQueue({deep.window, deep.rounds})}}});
  const auto count = bench.scaled(10'000'000);
  bench.compare(
      {.variant = "memory",
       .unit = "MiB at the peak",
       .lowerIsBetter = true,
       .ours = [count](const std::string& directory) { return backlogMemory(directory, count); }});
}

const Benchmark queueBenchmark("queue", "send, receive and delete over loopback", queueThroughput);
const Benchmark queueDepthBenchmark(
    "queue-depth", "the rate with 1M messages waiting, and the memory with 10M (11 GB of disk)",
    queueDepth, Benchmark::When::OnlyIfNamed);

}  // namespace
}  // namespace perdure::bench
