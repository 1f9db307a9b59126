#include "perdure/actor/detail/exchange.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/shard.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

template Task<Result<void>> request<void>(Envelope::Type, TargetPtr, BodyPtr,
                                          std::optional<Duration>);

/// Owned by both the exchange and whoever holds the envelope, since either may go first.
class Exchange::Request final : public Envelope {
 public:
  explicit Request(Exchange& exchange)
      : Envelope(exchange.type_, std::move(exchange.target_), std::move(exchange.message_)),
        exchange_(&exchange),
        home_(inTargetsSystem() ? borrow(Scheduler::here().port()) : Scheduler::here().port()) {}

  [[gnu::noinline]] void leave() {
    exchange_ = nullptr;
    abandoned.store(true, std::memory_order_relaxed);
    if (target->isRemote()) route(*new Envelope(Type::Withdrawal, target));
    disown();
  }

  [[gnu::flatten]] void completed() override {
    std::shared_ptr<Port> home = std::move(home_);
    // Once posted, this may take the last reference to the router, and so to the port, with it.
    if (home.use_count() == 0 && !inTargetsSystem()) home = {target->router(), home.get()};
    Scheduler::send(home, *this);
  }

  [[gnu::flatten]] void run() override {
    if (home_ != nullptr) return Envelope::run();
    body = nullptr;  // a refused message's destructor is the user's, and may cancel the exchange
    if (exchange_ == nullptr) return disown();
    Exchange& exchange = *exchange_;
    exchange.request_ = nullptr;
    exchange.answer_ = std::move(answer);
    exchange.cancelTimer();
    delete this;  // first, so that the asker's next request finds the memory in the cache
    exchange.wakeNow();
  }

  void prefetchSender(unsigned step) const override {
    // The exchange belongs to its own thread.
    if (home_ != Scheduler::here().port() || exchange_ == nullptr) return;
    if (step == 0) {
      prefetch(exchange_, sizeof(Exchange));
      prefetch(target.get(), usualTargetSize);
    } else {
      exchange_->prefetchTask();
      exchange_->ListHook<Timer>::prefetchNeighbours();
      prefetch(exchange_->caller_, usualFrameSize);
    }
  }

  void drop() override {
    if (home_ != nullptr) return Envelope::drop();
    disown();
  }

 private:
  /// A pointer that is not counted, for a port that the target's router keeps alive.
  static std::shared_ptr<Port> borrow(const std::shared_ptr<Port>& port) {
    return {std::shared_ptr<Port>(), port.get()};
  }
  bool inTargetsSystem() const {
    const Shard* here = Shard::here();
    return here != nullptr && here->router() == target->router();
  }

  void disown() {
    if (halfOwned_.exchange(true, std::memory_order_acq_rel)) delete this;
  }

  std::atomic<bool> halfOwned_ = false;
  Exchange* exchange_;
  std::shared_ptr<Port> home_;  // null on the way back
};

Exchange::Exchange(Envelope::Type type, TargetPtr target, BodyPtr message,
                   std::optional<Duration> timeout)
    : type_(type), timeout_(timeout), target_(std::move(target)), message_(std::move(message)) {}

Exchange::~Exchange() {
  if (request_ != nullptr) request_->leave();
}

bool Exchange::await_ready() {
  if (const Error* defect = defectOf(target_)) {
    answer_ = Answer(*defect);
  } else if (current.fiber->cancelled()) {
    answer_ = Answer({ErrorCode::Cancelled, "the task was cancelled"});
  } else if (traitsOf(type_).mayBeShed && current.fiber->takeLateMark()) {
    probe<"overload: a task that started too late is refused its ask">();
    if (const Shard* shard = Shard::here()) shard->counters().shed.add();
    answer_ =
        Answer({ErrorCode::Unavailable,
                "overloaded: tasks are spawned faster than their thread runs them; try later"});
  } else if (const Handling* handling = Handling::current();
             handling != nullptr && type_ != Envelope::Type::Send && handling->blocks(*target_)) {
    answer_ = Answer({ErrorCode::Invalid,
                      fmt::format("{} would wait for itself for ever: call the function instead, "
                                  "use tell, or wait in a background task",
                                  toString(target_->address()))});
  }
  return answer_.error != nullptr;
}

[[gnu::flatten]] void Exchange::start(std::coroutine_handle<> coroutine) {
  park(coroutine);
  if (!timeout_ && target_->router()) timeout_ = target_->router()->limits().timeout;
  if (timeout_ && *timeout_ != Duration::max()) Scheduler::here().startTimer(*this, *timeout_);
  request_ = new Request(*this);
  post(*request_);
}

std::string Exchange::describe() const {
  const char* what = type_ == Envelope::Type::Send   ? "room in the mailbox of "
                     : type_ == Envelope::Type::Join ? "the end of "
                                                     : "an answer from ";
  return what + toString(request_->target->address());
}

void Exchange::expired() {
  const std::chrono::duration<double> seconds = *timeout_;
  finish(Answer({ErrorCode::TimedOut,
                 fmt::format("gave up after {:g} s of waiting for {}; the message may still take "
                             "effect",
                             seconds.count(), describe())}));
}

void Exchange::interrupt() {
  finish(Answer({ErrorCode::Cancelled, "cancelled while waiting for " + describe()}));
}

void Exchange::finish(Answer answer) {
  answer_ = std::move(answer);
  std::exchange(request_, nullptr)->leave();
  cancelTimer();
  wake();
}

tl::unexpected<Error> Exchange::unreadable(const Error& error) {
  return fail(ErrorCode::OutcomeUnknown,
              "the message was handled, but its reply is unreadable: " + error.message);
}

}  // namespace perdure::detail
