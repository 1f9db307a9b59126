// A simulated node with slow actors, and loads to put on it.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "perdure/perdure.hpp"
#include "perdure/testkit/simulation.hpp"
#include "support/catch.hpp"

namespace perdure::test {

using namespace std::chrono_literals;

struct Work {
  Duration takes{};
  std::string filling{};
  PERDURE_RECORD("work", takes, filling);
};

class Worker : public Actor<Messages<Work>> {
 public:
  explicit Worker(int* handled) : handled_(*handled) {}
  Task<void> handle(Work work) {
    ++handled_;
    if (work.takes != Duration()) co_await sleep(work.takes);
  }

 private:
  int& handled_;
};

struct Stored {
  std::string filling;
  PERDURE_RECORD("stored", filling);
};
struct Storing {
  using Events = perdure::Events<Stored>;
  void apply(const Stored&) {}
};
/// One write, with so many tells of the filling after it.
struct Store {
  std::string filling;
  int tells = 0;
};
struct StoreMany {
  int writes = 0;
};
struct Ship {
  ActorRef<Messages<Work>> to;
  PERDURE_RECORD("ship", to);
};
struct ShipVia {
  ActorRef<Messages<Ship>> via;
  ActorRef<Messages<Work>> to;
};

class Keeper : public PersistentActor<Storing, Messages<Store, StoreMany, Ship, ShipVia>> {
 public:
  Task<Result<void>> handle(Store request) {
    persistAsync<Stored>("");
    for (int i = 0; i < request.tells; ++i) {
      PERDURE_CHECK(system().entities<Worker>("worker")["told"].tell<Work>(0s, request.filling));
    }
    co_await flush();
    co_return {};
  }
  Task<void> handle(StoreMany request) {
    for (int i = 0; i < request.writes; ++i) persistAsync<Stored>(std::string(10'000, 'x'));
    co_return;
  }
  Task<void> handle(Ship request) {
    const Work work{0s, std::string(10'000, 'x')};
    co_await persist(deliver(request.to, work));
  }
  Task<void> handle(ShipVia request) { co_await persist(deliver<Ship>(request.via, request.to)); }
};

class OverloadRig {
 public:
  struct Outcome {
    Duration asked;
    Duration took;
    std::optional<ErrorCode> error;
  };
  using Request = std::function<Task<Result<void>>(int)>;

  explicit OverloadRig(Options options = {}) : node(addNode("a", std::move(options))) {}
  /// Tasks refer to the members.
  ~OverloadRig() { node.crash(); }

  Simulation::Node& addNode(const std::string& name, Options options) {
    return simulation.addNode(name, std::move(options),
                              [this](System& system) { return host(system); });
  }
  ActorRef<Worker> worker(const std::string& id, const std::string& kind = "worker") {
    return node.system().entities<Worker>(kind)[id];
  }
  ActorRef<Keeper> keeper(const std::string& id) {
    return node.system().entities<Keeper>("keeper")[id];
  }
  Metrics metrics() { return node.system().metrics(); }

  /// Runs `task` on the node's own thread, to its end.
  void onNode(Task<Result<void>> task) {
    std::optional<Result<void>> result;
    must(simulation.blockOn(
        inbox_.send(std::make_unique<Task<Result<void>>>(keep(std::move(task), result)))));
    must(simulation.runUntil([&] { return result.has_value(); }));
    must(*result);
  }

  /// So many requests at each interval, whether or not they are answered. It waits for them all.
  Task<Result<void>> offer(Request request, int each, Duration interval, Duration lasting) {
    TaskGroup requests;
    const Duration start = simulation.elapsed();
    for (int wave = 0, number = 0; wave * interval < lasting; ++wave) {
      co_await sleep(start + wave * interval - simulation.elapsed());
      for (int i = 0; i < each; ++i) requests.spawn(record(request, number++));
    }
    co_return co_await requests.join();
  }
  Task<Result<void>> record(const Request& request, int number) {
    const Duration asked = simulation.elapsed();
    const Result<void> answer = co_await request(number);
    outcomes.push_back({asked, simulation.elapsed() - asked, codeOf(answer)});
    co_return {};
  }

  /// Of the requests that were made in a span of time and ended so.
  std::vector<Duration> latencies(std::optional<ErrorCode> error, Duration from = {},
                                  Duration to = Duration::max()) const {
    std::vector<Duration> all;
    for (const Outcome& each : outcomes) {
      if (each.error == error && each.asked >= from && each.asked < to) all.push_back(each.took);
    }
    std::ranges::sort(all);
    return all;
  }

  int handled = 0;
  std::vector<Outcome> outcomes;
  Simulation simulation{1};

 private:
  static Task<Result<void>> keep(Task<Result<void>> task, std::optional<Result<void>>& result) {
    result = co_await task;
    co_return {};
  }
  Task<Result<void>> host(System& system) {
    system.expose(system.host<Worker>("worker", &handled));
    system.host<Keeper>("keeper");
    while (&system == first_ || first_ == nullptr) {
      first_ = &system;
      PERDURE_TRY(const auto task, co_await inbox_.receive());
      Task<Result<void>> next = std::move(*task);
      PERDURE_CHECK(co_await next);
    }
    co_return {};
  }

  const System* first_ = nullptr;
  Channel<std::unique_ptr<Task<Result<void>>>> inbox_{1};

 public:
  Simulation::Node& node;
};

inline constexpr std::optional<ErrorCode> answered;

}  // namespace perdure::test
