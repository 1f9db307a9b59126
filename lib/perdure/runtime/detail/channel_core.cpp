#include "perdure/runtime/detail/channel_core.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

/// A task's place in a semaphore's queue, and the job that wakes the task. It is not part of the
/// Awaiter, which may be destroyed while this job is on its way from another thread.
class ChannelCore::Waiter final : public Job,
                                  public ListHook<Waiter>,
                                  public std::enable_shared_from_this<Waiter> {
 public:
  explicit Waiter(Wait& awaiter) : wait(&awaiter) {}

  void notify() {
    invariant(whilePosted_ == nullptr, "a channel notifies each waiter once");
    whilePosted_ = shared_from_this();
    Scheduler::send(port_, *this);
  }

  Wait* wait;              ///< Used on its own scheduler only.
  bool hasPermit = false;  ///< Under the channel's mutex.

 private:
  void run() override {
    if (wait != nullptr) wait->wake();
    drop();
  }
  void drop() override { const auto last = std::move(whilePosted_); }

  std::shared_ptr<Port> port_ = Scheduler::here().port();
  std::shared_ptr<Waiter> whilePosted_;
};

ChannelCore::ChannelCore(std::size_t capacity) : capacity_(capacity), closed_(capacity == 0) {
  sides_[Sending].permits = capacity;
}

ChannelCore::~ChannelCore() = default;

Result<void> ChannelCore::trySend(void* item) {
  const std::lock_guard lock(mutex_);
  if (mustWait(Sending)) {
    return fail(ErrorCode::Full, fmt::format("the channel is at its capacity of {}", capacity_));
  }
  return transferNow(Sending, item);
}

void ChannelCore::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (Semaphore& side : sides_) {
    while (Waiter* waiter = side.waiting.popFront()) waiter->notify();
  }
}

bool ChannelCore::mustWait(Side side) const { return !closed_ && sides_[side].permits == 0; }

Result<void> ChannelCore::transferNow(Side side, void* item) {
  Result<void> outcome = transfer(side, item);
  if (!closed_) --sides_[side].permits;
  return outcome;
}

Result<void> ChannelCore::transfer(Side side, void* item) {
  if (closed_ && (side == Sending || size_ == 0)) {
    if (capacity_ == 0) return fail(ErrorCode::Invalid, "a channel needs a capacity of at least 1");
    return fail(ErrorCode::Stopped, "the channel is closed");
  }
  if (side == Sending) {
    invariant(size_ < capacity_, "a permit to send stands for room in the channel");
    put(item);
    ++size_;
    release(Receiving);
  } else {
    invariant(size_ != 0, "a permit to receive stands for an item in the channel");
    take(item);
    --size_;
    release(Sending);
  }
  return {};
}

void ChannelCore::release(Side side) {
  if (Waiter* waiter = sides_[side].waiting.popFront()) {
    waiter->hasPermit = true;
    waiter->notify();
  } else {
    ++sides_[side].permits;
  }
}

ChannelCore::Awaiter::~Awaiter() {
  if (!waiter_) return;
  waiter_->wait = nullptr;
  const std::lock_guard lock(core_.mutex_);
  waiter_->ListHook<Waiter>::unlink();
  if (waiter_->hasPermit) {
    probe<"runtime: a channel's waiter leaves and passes its permit on">();
    core_.release(side_);
  }
}

bool ChannelCore::Awaiter::await_ready() {
  if (current.fiber->cancelled()) return true;
  const std::lock_guard lock(core_.mutex_);
  if (!core_.mustWait(side_)) {
    outcome_ = core_.transferNow(side_, item_);
    return true;
  }
  waiter_ = std::allocate_shared<Waiter>(PoolAllocator<Waiter>(), *this);
  core_.sides_[side_].waiting.pushBack(*waiter_);
  return false;
}

Result<void> ChannelCore::Awaiter::await_resume() {
  if (current.fiber->cancelled()) {
    return fail(ErrorCode::Cancelled, "cancelled while waiting for " + describe());
  }
  if (waiter_) {
    const std::lock_guard lock(core_.mutex_);
    invariant(waiter_->hasPermit || core_.closed_,
              "a channel wakes a waiter only with a permit, or by closing");
    outcome_ = core_.transfer(side_, item_);
    waiter_ = nullptr;  // it has left the queue, and its permit is spent
  }
  return std::move(outcome_);
}

std::string ChannelCore::Awaiter::describe() const {
  return side_ == Sending ? "room in a channel" : "an item from a channel";
}

}  // namespace perdure::detail
