// Real threads, signals and LMDB.
#include <algorithm>
#include <csignal>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"
#include "system/tally.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;

struct Numbered {
  int sender = 0;
  int number = 0;
};
struct Report {
  using Reply = std::pair<int, std::thread::id>;
};
struct Emit {
  ActorRef<Messages<Numbered>> to;
  int sender = 0;
  int count = 0;
};
struct Block {
  PERDURE_RECORD("block");
};
struct FromAThread {
  using Reply = int;
};
struct Flood {
  using Reply = int;
};

class Peer : public Actor<Messages<Numbered, Report, Emit, Block, FromAThread, Flood>> {
 public:
  Task<void> handle(Numbered message) {
    if (next_[message.sender]++ == message.number) ++inOrder_;
    co_return;
  }
  Task<Report::Reply> handle(Report) { co_return {inOrder_, std::this_thread::get_id()}; }
  Task<Result<void>> handle(Emit emit) {
    for (int number = 0; number < emit.count; ++number) {
      PERDURE_CHECK(co_await emit.to.send(Numbered{emit.sender, number}));
    }
    co_return {};
  }
  Task<void> handle(Block) {
    std::this_thread::sleep_for(100ms);
    co_return;
  }
  Task<void> handle(FromAThread, Responder<int> responder) {
    thread_ = std::jthread([responder = std::move(responder)]() mutable { responder.reply(5); });
    co_return;
  }
  /// How many tells its own mailbox took.
  Task<int> handle(Flood) {
    int accepted = 0;
    while (self().tell(Numbered{0, accepted})) ++accepted;
    co_return accepted;
  }

 private:
  std::map<int, int> next_;
  int inOrder_ = 0;
  std::jthread thread_;
};

class Log {
 public:
  LogSink sink() {
    return [this](LogLevel, std::string_view line) {
      const std::lock_guard lock(mutex_);
      text_.append(line).push_back('\n');
    };
  }
  bool has(std::string_view words) {
    const std::lock_guard lock(mutex_);
    return text_.find(words) != std::string::npos;
  }

 private:
  std::mutex mutex_;
  std::string text_;
};

Task<Result<void>> allOf(std::vector<Task<Result<void>>> tasks) {
  const auto results = co_await whenAll(std::move(tasks));
  for (const Result<void>& result : results) PERDURE_CHECK(result);
  co_return {};
}

TEST_CASE("actors spread over the threads, and order holds from one to another") {
  const auto system = must(System::start({.threads = 3, .limits = {.mailbox = 16}}));
  const auto peers = system->host<Peer>("peer");
  std::vector<Task<Result<void>>> emitting;
  for (int sender = 0; sender < 12; ++sender) {
    emitting.push_back(peers[std::to_string(sender)].ask<Emit>(peers["sink"], sender, 300));
  }
  must(system->blockOn(allOf(std::move(emitting))));
  CHECK(must(system->blockOn(peers["sink"].ask(Report{}))).first == 12 * 300);

  std::set<std::thread::id> threads;
  for (const std::string& id : must(system->blockOn(peers.ids()))) {
    threads.insert(must(system->blockOn(peers[id].ask(Report{}))).second);
  }
  CHECK(threads.size() == 3);
}

TEST_CASE("threads share one journal, which another number of threads can open after a shutdown") {
  const TempDir directory;
  const auto first = must(System::start({.journal = directory / "journal", .threads = 4}));
  const auto tallies = first->host<Tally>("tally");
  std::vector<Task<Result<void>>> passing;
  for (int sender = 0; sender < 16; ++sender) {
    passing.push_back(tallies[std::to_string(sender)].ask<Pass>(tallies["sink"], 20));
  }
  must(first->blockOn(allOf(std::move(passing))));
  REQUIRE(first->shutdown(30s));

  const auto second = must(System::start({.journal = directory / "journal"}));
  CHECK(second->blockOn(second->host<Tally>("tally")["sink"].ask(Total{})) == 16 * 20);
  CHECK(second->metrics().unsettledDeliveries == 0);
}

TEST_CASE("a tell on the actor's own thread is refused at once by a full mailbox") {
  const auto system = must(System::start({.limits = {.mailbox = 10}}));
  CHECK(system->blockOn(system->spawn<Peer>("peer").ask(Flood{})) == 10);
  CHECK(system->metrics().deadLetters == 0);
}

TEST_CASE("a Responder answers from a thread of the user's") {
  const auto system = must(System::start({}));
  const auto peer = system->spawn<Peer>("peer");
  for (int round = 0; round < 20; ++round) CHECK(system->blockOn(peer.ask(FromAThread{})) == 5);
}

Task<Result<void>> blockOnAScheduler(System& system, ActorRef<Peer> peer) {
  co_return system.blockOn(peer.ask(Numbered{}));
}
Task<Result<void>> throwFromATask() {
  throw std::runtime_error("boom");
  co_return {};
}
Task<Result<void>> sleepForLong() {
  co_await sleep(1000h);
  co_return {};
}

TEST_CASE("blockOn turns a mistake or an exception into an error") {
  const auto system = must(System::start({}));
  CHECK(failsWith(system->blockOn(blockOnAScheduler(*system, system->spawn<Peer>("peer"))),
                  ErrorCode::Invalid, "co_await"));
  CHECK(failsWith(system->blockOn(throwFromATask()), ErrorCode::OutcomeUnknown, "boom"));
}

Task<Result<void>> offloading(std::function<Result<void>()> work) {
  co_return co_await offload(work);
}
Task<Result<void>> succeed() { co_return {}; }

TEST_CASE("offloaded work that calls blockOn or shutdown cannot hang a shutdown") {
  const bool callsShutdown = GENERATE(false, true);
  const auto system = must(System::start({}));
  std::promise<void> begun;
  Result<void> called;
  system->launch(offloading([&] {
                   begun.set_value();
                   called = callsShutdown ? system->shutdown(0s) : system->blockOn(sleepForLong());
                   return called;
                 }),
                 [](const Result<void>&) {});
  begun.get_future().wait();
  [[maybe_unused]] const auto stopped = system->shutdown(0s);
  CHECK(failsWith(called, ErrorCode::Invalid, "offloaded work"));
}

TEST_CASE("offloaded work may block on another system") {
  const auto system = must(System::start({}));
  CHECK(system->blockOn(offloading([] { return must(System::start({}))->blockOn(succeed()); })));
}

TEST_CASE("what outlives a system gets Stopped") {
  auto system = must(System::start({}));
  const auto peer = system->spawn<Peer>("peer");
  std::promise<Result<void>> launched;
  system->launch(sleepForLong(),
                 [&](Result<void> result) { launched.set_value(std::move(result)); });
  REQUIRE(system->shutdown(30s));
  CHECK(codeOf(launched.get_future().get()) == ErrorCode::Stopped);
  CHECK(codeOf(system->blockOn(peer.ask(Report{}))) == ErrorCode::Stopped);
  system.reset();
  CHECK(codeOf(peer.tell(Numbered{})) == ErrorCode::Stopped);
}

TEST_CASE("a system that has gone keeps nothing of the user's") {
  const auto held = std::make_shared<int>();
  {
    Options options{.threads = 2};
    options.onDeadLetter = [held](const DeadLetter&) {};
    const auto system = must(System::start(std::move(options)));
    const auto peers = system->host<Peer>("peer");
    for (const char* id : {"a", "b", "c", "d"}) {
      must(system->blockOn(peers[id].ask<Emit>(peers["sink"], 0, 100)));
    }
  }
  CHECK(held.use_count() == 1);
}

TEST_CASE("an actor answers another system's actors, and outlives them") {
  const auto lasting = must(System::start({}));
  const auto sink = lasting->spawn<Peer>("sink");
  for (int sender = 0; sender < 3; ++sender) {
    const auto brief = must(System::start({.threads = 2}));
    must(brief->blockOn(brief->spawn<Peer>("peer").ask<Emit>(sink, sender, 100)));
    const auto late = brief->blockOn(sink.withTimeout(1ms).ask(Block{}));
    CHECK((late || codeOf(late) == ErrorCode::TimedOut));
  }
  CHECK(must(lasting->blockOn(sink.ask(Report{}))).first == 300);
}

TEST_CASE("a bad option is refused by name") {
  CHECK(failsWith(System::start({.threads = 0}), ErrorCode::Invalid, "threads"));
  CHECK(failsWith(System::start({.name = "a/b"}), ErrorCode::Invalid, "name"));
  CHECK(failsWith(System::start({.limits = {.mailbox = 0}}), ErrorCode::Invalid, "limits.mailbox"));
}

TEST_CASE("a handler that blocks its scheduler is reported with its actor's name") {
  Log log;
  const auto system = must(System::start({.limits = {.stall = 50ms}, .log = log.sink()}));
  REQUIRE(system->blockOn(system->host<Peer>("peer")["sleepy"].ask(Block{})));
  CHECK(log.has("peer/sleepy handling block kept its thread"));
  CHECK(system->metrics().stalls >= 1);
}

TEST_CASE("metrics follow the work, and promtool accepts their text") {
  const TempDir directory;
  const auto system = must(System::start({.journal = directory / "journal"}));
  const auto tallies = system->host<Tally>("tally");
  for (int round = 0; round < 3; ++round) REQUIRE(system->blockOn(tallies["a"].ask(Add{1})));
  const auto nowhere = system->entities<Tally>("nowhere")["b"];
  REQUIRE(tallies["a"].tell<Pass>(nowhere, 2));
  while (system->metrics().oldestUnsettled == 0s) std::this_thread::yield();

  const Metrics metrics = system->metrics();
  CHECK(metrics.commits >= 3);
  CHECK(metrics.committedRecords >= 3);
  CHECK(metrics.storeBytes > 0);
  CHECK(metrics.storeLimitBytes == Options().maxJournalBytes);
  CHECK(metrics.loadedActors == 1);
  CHECK(metrics.handledMessages == 3);
  CHECK(metrics.recoveries == 1);
  CHECK(metrics.unsettledDeliveries == 2);

  const std::string text = toPrometheus(metrics);
  CHECK(text.find("\nperdure_unsettled_deliveries 2\n") != std::string::npos);
  const auto checked = runProgram({"/usr/bin/promtool", "check", "metrics"}, text);
  CHECK(checked.errors.empty());
  CHECK(checked.status == 0);
  system->host<Tally>("nowhere");
}

Task<Result<void>> queueThenSignal(System& system, int signal, bool awaitsStop) {
  const auto tally = system.spawn<Tally>("tally");
  for (int message = 0; message < 50; ++message) PERDURE_CHECK(tally.tell(Add{1}));
  auto stopping = awaitsStop ? system.stopRequested() : sleep(1000h);
  std::raise(signal);
  co_await stopping;
  co_return co_await tally.ask(Add{100});
}

TEST_CASE("SIGINT and SIGTERM drain the mailboxes, after an app that waits for them has returned") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const bool awaitsStop = GENERATE(true, false);
  const TempDir directory;
  const Options options{.journal = directory / "journal", .shutdownGrace = 60s};
  const Result<void> ran =
      run(options, [=](System& system) { return queueThenSignal(system, signal, awaitsStop); });
  CHECK(codeOf(ran) == (awaitsStop ? std::nullopt : std::optional(ErrorCode::Stopped)));

  const auto system = must(System::start(options));
  CHECK(system->blockOn(system->spawn<Tally>("tally").ask(Total{})) == (awaitsStop ? 150 : 50));
}

TEST_CASE("run logs and returns the app's failure") {
  Log log;
  CHECK(failsWith(run({.log = log.sink()}, [](System&) { return throwFromATask(); }),
                  ErrorCode::OutcomeUnknown, "boom"));
  CHECK(log.has("boom"));
}

}  // namespace
}  // namespace perdure::test
