// An actor that adds up what it is paid, in each of the ways that a handler can.
#pragma once

#include <atomic>
#include <perdure/perdure.hpp>
#include <perdure/testkit/simulation.hpp>

#include "support/catch.hpp"

namespace perdure::test::tills {

using namespace std::chrono_literals;

enum class Way : std::uint8_t {
  Held,
  Async,
  TwoWrites,
  Flush,
  WaitAfter,
  WriteAfterWait,
  WaitBefore,
  Background,
  Reject,
  RejectWithWrite,
  BusyOnce,
  ThrowAfter,
  Offload,
  Channel,
  Query,
  Purge,
  Remind,
};

struct Pay {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  Way way = Way::Held;
  PERDURE_RECORD("till.pay", cents, way);
};
struct Total {
  using Reply = std::int64_t;
  PERDURE_RECORD("till.total");
};
struct Echo {
  using Reply = std::string;
  std::string text;
  PERDURE_RECORD("till.echo", text);
};
struct PayLater {
  using Reply = std::int64_t;
  std::int64_t cents = 0;
  PERDURE_RECORD("till.payLater", cents);
};
struct Paid {
  std::int64_t cents = 0;
  PERDURE_RECORD("till.paid", cents);
};
struct Takings {
  using Events = perdure::Events<Paid>;
  std::int64_t cents = 0;
  void apply(const Paid& paid) { cents += paid.cents; }
  PERDURE_RECORD("till.takings", cents);
};

/// It outlasts crashes.
struct Seen {
  PersistenceOptions options;
  std::atomic<int> handled = 0;
  std::atomic<int> effects = 0;
  std::atomic<int> reads = 0;
  Channel<int> channel{1};
};

class Till : public PersistentActor<Takings, Messages<Pay, PayLater, Total, Echo>> {
 public:
  explicit Till(Seen* seen) : seen_(*seen) {}
  PersistenceOptions options() const override { return seen_.options; }

  Task<Result<std::int64_t>> handle(Pay pay) {
    const int attempt = ++seen_.handled;
    if (pay.way == Way::Reject) co_return fail("closed");
    if (pay.way == Way::BusyOnce && attempt == 1) co_return fail(ErrorCode::Unavailable, "busy");
    if (pay.way == Way::WaitBefore) co_await sleep(1s);
    Batch write;
    write.add(event<Paid>(pay.cents));
    if (pay.way == Way::RejectWithWrite) write.add(reject("counterfeit"));
    if (pay.way == Way::Purge) write.add(purge());
    if (pay.way == Way::Remind) write.add(schedule<Pay>("reminder", now() + 1h, pay.cents));
    if (pay.way == Way::Async) {
      co_await persistAsync(write);
    } else {
      co_await persist(write);
    }
    PERDURE_CHECK(co_await goOn(pay));
    co_return state().cents;
  }

  Task<void> handle(PayLater pay, Responder<std::int64_t> responder) {
    ++seen_.handled;
    background(payLater(pay.cents, std::move(responder)));
    co_return;
  }

  Task<std::int64_t> handle(Total) {
    ++seen_.reads;
    co_return state().cents;
  }
  Task<std::string> handle(Echo echo) {
    ++seen_.handled;
    co_return echo.text;
  }

 private:
  Task<Result<void>> goOn(Pay pay) {
    if (pay.way == Way::Flush) co_await flush();
    if (pay.way == Way::WaitAfter || pay.way == Way::WriteAfterWait) co_await sleep(1s);
    if (pay.way == Way::TwoWrites || pay.way == Way::WriteAfterWait) {
      co_await persist<Paid>(pay.cents);
    }
    if (pay.way == Way::ThrowAfter) throw std::runtime_error("jammed");
    if (pay.way == Way::Flush) ++seen_.effects;
    if (pay.way == Way::Offload) PERDURE_CHECK(co_await print());
    if (pay.way == Way::Background) background(print());
    if (pay.way == Way::Query) {
      PERDURE_TRY(const auto own, co_await readEvents<Paid>(lastEventNumber(), 1));
      seen_.effects += static_cast<int>(own.size());
    }
    if (pay.way == Way::Channel) {
      PERDURE_CHECK(co_await seen_.channel.send(1));
      ++seen_.effects;
    }
    co_return {};
  }

  Task<Result<void>> print() {
    co_await offload([this] { ++seen_.effects; });
    co_return {};
  }

  Task<Result<void>> payLater(std::int64_t cents, Responder<std::int64_t> responder) {
    co_await sleep(1s);
    co_await persist<Paid>(cents);
    responder.reply(state().cents);
    co_return {};
  }

  Seen& seen_;
};

/// One simulated node with tills.
struct Shop {
  explicit Shop(PersistenceOptions options = {})
      : seen{.options = options},
        node(simulation.addNode("shop", [this](System& system) { return host(system); })) {}

  Task<Result<void>> host(System& system) {
    system.expose(system.host<Till>("till", &seen));
    co_return {};
  }
  ActorRef<Till> till() { return node.system().entities<Till>("till")["a"]; }
  Result<std::int64_t> pay(std::string_view key, std::int64_t cents, Way way = Way::Held) {
    return simulation.blockOn(till().withKey(key).ask<Pay>(cents, way));
  }
  /// Lets the request go as far as it can at once.
  template <class T>
  Simulation::Pending<T> start(Task<Result<T>> request) {
    auto pending = simulation.launch(std::move(request));
    simulation.advance(200ms);
    return pending;
  }
  std::int64_t total() { return must(simulation.blockOn(till().ask<Total>())); }

  Seen seen;
  Simulation simulation{1};
  Simulation::Node& node;
};

}  // namespace perdure::test::tills
