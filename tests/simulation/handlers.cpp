// Whatever a handler does, its message takes effect once and whole, or is held for a decision.
//
// The handlers of deliveries, durable timers, rejections and asks all run random programs here, and
// report each step to the oracle of handler_oracle.hpp.
#include <deque>
#include <stdexcept>

#include "simulation/handler_oracle.hpp"
#include "simulation/workload.hpp"

namespace perdure::simulated::handlers {

using namespace std::chrono_literals;

/// Answered by the handler's result.
struct Work {
  std::uint64_t token = 0;
  PERDURE_RECORD("handlers.work", token);
};
/// Answered through a Responder.
struct Order {
  std::uint64_t token = 0;
  PERDURE_RECORD("handlers.order", token);
};
/// Asks for a delivery or a timer, and is the event that goes with it.
struct Send {
  std::uint64_t token = 0;
  std::uint32_t to = 0;
  PERDURE_RECORD("handlers.send", token, to);
};

struct Writes {
  using Events = perdure::Events<Send, Mark>;
  std::vector<std::uint64_t> sent;
  std::vector<Mark> marks;

  void apply(const Send& event) { sent.push_back(event.token); }
  void apply(const Mark& event) { marks.push_back(event); }
  PERDURE_RECORD("handlers.writes", sent, marks);
};
struct ShowWrites {
  using Reply = Writes;
  PERDURE_RECORD("handlers.showWrites");
};
using Protocol = Messages<Send, Work, Order, ShowWrites>;

std::uint64_t tokenOf(const Unconfirmed& delivery) {
  const auto order = delivery.message<Order>();
  return order ? order->token : delivery.message<Work>().value().token;
}

class Handlers final : public Workload {
 public:
  explicit Handlers(Trial& itsTrial) : Workload(itsTrial) {
    // Each error holds its lane up until the next resend, which should come while faults last.
    if (!trial.oneIn(4)) trial.persistence.redeliverAfter = 2ms * (1 + trial.below(10));
  }
  std::uint64_t calmOneIn() const override { return 3; }
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> operate(System& system) override;
  Task<Result<void>> check(System& system) override;

  ActorRef<Protocol> performer(System& system, std::uint32_t number) {
    return trial.entity<Protocol>(system, "performer", number);
  }
  /// Picks a decision, and tells the oracle.
  Decision decide(const Unconfirmed& held);

  /// What this seed's programs may do. A habit that is always there hides the bugs of the others.
  struct Habits {
    bool severalWrites, laterWrites, errors, exceptions, refusals, explicitForms, responders;
  };
  const Habits habits{!trial.oneIn(3), trial.oneIn(2),  trial.oneIn(2), trial.oneIn(3),
                      trial.oneIn(3),  !trial.oneIn(3), !trial.oneIn(3)};
  Oracle oracle{trial};

 private:
  std::uint32_t performers_ = 1 + trial.below(5);
};

class Performer : public Subject<Handlers, Writes, Protocol> {
 public:
  using Subject::Subject;

  Task<void> handle(Send request) {
    const bool timer = oracle_.channelOf(request.token) == Channel::Timer;
    const auto send = [&](auto message) {
      if (!timer) return deliver(workload_.performer(system(), request.to), message);
      return schedule(std::to_string(request.token), trial_.trueTime() + 1ms * trial_.below(20),
                      message);
    };
    const bool order = habits_.responders && trial_.oneIn(2);
    persistAsync(request, order ? send(Order{request.token}) : send(Work{request.token}));
    co_return;
  }

  Task<Result<void>> handle(Work work) {
    co_return co_await perform(oracle_.beginRun(work.token, false), Part::Handler);
  }

  Task<void> handle(Order order, Responder<void> responder) {
    Run& run = oracle_.beginRun(order.token, false);
    switch (trial_.below(habits_.explicitForms ? 4 : 3)) {
      case 0:
        co_await respond(run, Part::Handler, responder);
        break;
      case 1:
        background(finish(&run, std::move(responder)));
        break;
      case 2:
        co_await takeSteps(run, Part::Handler, nullptr);
        if (run.made(Place::Refused)) break;
        background(finish(&run, std::move(responder)));
        break;
      default:
        backlog_.emplace_back(&run, std::move(responder));
        if (!std::exchange(working_, true)) background(work());
    }
  }

  Task<Result<void>> onRejected(Unconfirmed rejected) override {
    co_return co_await perform(oracle_.beginRun(tokenOf(rejected), true), Part::Compensation);
  }

  Task<Result<void>> onHeld(Unconfirmed held) override {
    const std::uint64_t token = tokenOf(held);
    oracle_.held(token, held.hold().value(), true);
    if (token % 2 == 0) co_return {};  // left to the operator
    const Decision decision = workload_.decide(held);
    if (decision == Decision::Abandon) co_await persist(abandonDelivery(held.id()));
    if (decision == Decision::Resend) co_await persist(resendDelivery(held.id()));
    if (decision == Decision::Compensate) co_await persist(compensateDelivery(held.id()));
    oracle_.decided(token);
    co_return {};
  }

  Task<Writes> handle(ShowWrites) {
    trial_.expect(unconfirmedCount() == 0, "every delivery is settled in the end");
    co_return state();
  }

 private:
  /// Who runs a program.
  enum class Part : std::uint8_t {
    Handler,
    Compensation,
    /// A background task that has the Responder as an argument.
    Task,
    /// A background task that takes Responders from a queue, and so must name them in its writes.
    Worker,
  };

  /// A message whose runs have gone wrong a few times gets a run that does not.
  bool mayErr(const Run& run, bool habit, std::uint64_t oneIn) {
    return habit && oracle_.runsOf(run.token) <= 3 && trial_.oneIn(oneIn);
  }

  Task<void> pause(Run& run) {
    co_await sleep(std::chrono::microseconds(1 + trial_.below(3000)));
    run.groupEnded = run.made(Place::Atomic);
  }

  /// Adds the records that make the next write what it is. Empty if the program writes no more.
  std::optional<Place> chooseWrite(Run& run, Part part, Responder<void>* responder, Batch& batch) {
    const bool begun = run.made(Place::Atomic);
    const bool forms = habits_.explicitForms;
    if (!begun && forms && part != Part::Worker && trial_.oneIn(4)) {
      batch.add(keepPending());
      return Place::Pending;
    }
    if (begun && !run.groupEnded && !habits_.severalWrites) return std::nullopt;
    if (run.groupEnded && !mayErr(run, habits_.laterWrites, 3)) {
      if (!forms) return std::nullopt;
      batch.add(mayBeLost());
      return Place::Expendable;
    }
    if (!begun && forms && part != Part::Compensation && trial_.oneIn(5)) {
      run.rejects = true;
      batch.add(part == Part::Worker ? reject(*responder, "declined") : reject("declined"));
    } else if (part == Part::Worker) {
      batch.add(consume(*responder));
    }
    return run.groupEnded ? Place::Later : Place::Atomic;
  }

  /// A few writes and suspensions.
  Task<void> takeSteps(Run& run, Part part, Responder<void>* responder) {
    for (auto steps = trial_.below(5); steps > 0; --steps) {
      if (trial_.oneIn(4)) {
        co_await pause(run);
        continue;
      }
      Batch batch;
      const std::optional<Place> place = chooseWrite(run, part, responder, batch);
      if (!place) continue;
      const bool doomed = place != Place::Expendable && mayErr(run, habits_.refusals, 10);
      if (doomed) batch.add(deliver<Work>(ActorRef<Protocol>(), run.token));
      batch.add(event<Mark>(run.number, static_cast<std::uint32_t>(run.writes.size())));
      const auto note = [&](const Write& write) {
        const bool started = write.started().has_value();
        trial_.expect(!(doomed && started), "a write with a bad address is refused");
        run.writes.push_back({started ? *place : Place::Refused});
        if (!run.made(Place::Atomic)) run.rejects = false;
      };
      const std::uint64_t manner = trial_.below(4);
      if (manner == 0) {
        const HeldWrite write = persist(batch);
        note(write);
        co_await write;
      } else {
        const Write write = persistAsync(batch);
        note(write);
        if (manner == 1) co_await write;
      }
      if (manner <= 1) run.groupEnded = run.made(Place::Atomic);
      // A background task may make up for a refusal, and this one does not.
      if (run.made(Place::Refused) && (part == Part::Task || part == Part::Worker)) co_return;
    }
  }

  Task<Result<void>> perform(Run& run, Part part, Responder<void>* responder = nullptr) {
    co_await takeSteps(run, part, responder);
    run.ending = Ending::Failure;
    if (mayErr(run, habits_.exceptions && trial_.loading, 10)) {
      throw std::runtime_error("the handler misbehaves");
    }
    const bool inBackground = part == Part::Task || part == Part::Worker;
    if ((inBackground && run.made(Place::Refused)) || mayErr(run, habits_.errors, 8)) {
      co_return fail(ErrorCode::Unavailable, "busy");
    }
    const bool mayReject = run.made(Place::Atomic) ? mayErr(run, habits_.errors, 2) : true;
    if (run.rejects || (part != Part::Compensation && mayReject && trial_.oneIn(3))) {
      run.ending = Ending::Rejection;
      co_return fail("declined");
    }
    run.ending = Ending::Success;
    co_return {};
  }

  Task<void> respond(Run& run, Part part, Responder<void>& responder) {
    Result<void> answer = co_await perform(run, part, &responder);
    const bool drop = run.ending == Ending::Failure && trial_.oneIn(2);
    if (!drop) responder.reply(std::move(answer));
  }

  Task<Result<void>> finish(Run* run, Responder<void> responder) {
    // Without a wait, a handler's writes and its task's might or might not be in one group.
    if (run->made(Place::Atomic) || trial_.oneIn(2)) co_await pause(*run);
    co_await respond(*run, Part::Task, responder);
    co_return {};
  }

  Task<Result<void>> work() {
    while (!backlog_.empty()) {
      std::pair<Run*, Responder<void>> next = std::move(backlog_.front());
      backlog_.pop_front();
      co_await respond(*next.first, Part::Worker, next.second);
    }
    working_ = false;
    co_return {};
  }

  Oracle& oracle_ = workload_.oracle;
  const Handlers::Habits& habits_ = workload_.habits;
  std::deque<std::pair<Run*, Responder<void>>> backlog_;
  bool working_ = false;
};

void Handlers::host(System& system) { trial.host<Performer>(system, "performer", this); }

Decision Handlers::decide(const Unconfirmed& held) {
  const std::uint64_t token = tokenOf(held);
  Decision decision = trial.oneIn(2) ? Decision::Abandon : Decision::Resend;
  if (oracle.channelOf(token) == Channel::Delivery && trial.oneIn(3)) {
    decision = Decision::Compensate;
  }
  oracle.deciding(token, held.hold().value(), decision);
  return decision;
}

Task<Result<void>> Handlers::operate(System& system) {
  PERDURE_TRY(const std::vector<Unconfirmed> all, co_await system.heldDeliveries());
  for (const Unconfirmed& held : all) {
    const std::uint64_t token = tokenOf(held);
    oracle.held(token, held.hold().value(), false);
    // So a seed with no faults settles only if `onHeld` runs.
    if (!trial.faulty && !oracle.ranOnHeld(token)) continue;
    const Decision decision = decide(held);
    const Result<void> decided = co_await system.decide(held, decision);
    if (decided) oracle.decided(token);
  }
  co_return {};
}

Task<void> Handlers::act(System& system) {
  const std::uint64_t choice = trial.below(20);
  if (choice == 0) {
    [[maybe_unused]] const Result<void> mayFail = co_await operate(system);
    co_return;
  }
  const auto from = static_cast<std::uint32_t>(trial.below(performers_));
  const auto actor = performer(system, from);
  Result<void> answer;
  std::uint64_t token = 0;
  if (choice < 6) {
    token = oracle.add(Channel::Ask, from, from);
    if (habits.responders && trial.oneIn(2)) {
      answer = co_await actor.ask<Order>(token);
    } else {
      answer = co_await actor.ask<Work>(token);
    }
  } else {
    const bool timer = choice < 10;
    const auto to = timer ? from : static_cast<std::uint32_t>(trial.below(performers_));
    token = oracle.add(timer ? Channel::Timer : Channel::Delivery, from, to);
    answer = co_await actor.ask<Send>(token, to);
  }
  oracle.answered(token, answer);
}

Task<Result<void>> Handlers::check(System& system) {
  Writes all;
  for (std::uint32_t number = 0; number < performers_; ++number) {
    const auto actor = performer(system, number);
    PERDURE_TRY(const Writes writes, co_await actor.ask<ShowWrites>());
    all.sent.insert(all.sent.end(), writes.sent.begin(), writes.sent.end());
    all.marks.insert(all.marks.end(), writes.marks.begin(), writes.marks.end());
  }
  oracle.check(all.sent, all.marks);
  co_return {};
}

const Registered<Handlers> registered("handlers");
const RegisteredShared<Handlers> registeredShared("handlers");

}  // namespace perdure::simulated::handlers
