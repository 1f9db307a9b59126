#include "perdure/runtime/detail/channel_core.hpp"

#include <fmt/format.h>

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

/// A place in the line. It is apart from the awaiter, which may be destroyed while its wake-up
/// crosses threads.
class ChannelCore::Ticket final : public Job,
                                  public ListHook<Ticket>,
                                  public std::enable_shared_from_this<Ticket> {
 public:
  explicit Ticket(Wait& waiter) : wait(&waiter) {}

  void call() {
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
  std::shared_ptr<Ticket> whilePosted_;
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
    while (Ticket* ticket = side.waiting.popFront()) ticket->call();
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
    put(item);
    ++size_;
    release(Receiving);
  } else {
    take(item);
    --size_;
    release(Sending);
  }
  return {};
}

void ChannelCore::release(Side side) {
  if (Ticket* ticket = sides_[side].waiting.popFront()) {
    ticket->hasPermit = true;
    ticket->call();
  } else {
    ++sides_[side].permits;
  }
}

ChannelCore::Awaiter::~Awaiter() {
  if (!ticket_) return;
  ticket_->wait = nullptr;
  const std::lock_guard lock(core_.mutex_);
  ticket_->ListHook<Ticket>::unlink();
  if (ticket_->hasPermit) core_.release(side_);
}

bool ChannelCore::Awaiter::await_ready() {
  if (current.fiber->cancelled()) return true;
  const std::lock_guard lock(core_.mutex_);
  if (!core_.mustWait(side_)) {
    outcome_ = core_.transferNow(side_, item_);
    return true;
  }
  ticket_ = std::allocate_shared<Ticket>(PoolAllocator<Ticket>(), *this);
  core_.sides_[side_].waiting.pushBack(*ticket_);
  return false;
}

Result<void> ChannelCore::Awaiter::await_resume() {
  if (current.fiber->cancelled()) {
    return fail(ErrorCode::Cancelled, "cancelled while waiting for " + describe());
  }
  if (ticket_) {
    const std::lock_guard lock(core_.mutex_);
    outcome_ = core_.transfer(side_, item_);
    ticket_ = nullptr;  // it has left the line, and its permit is spent
  }
  return std::move(outcome_);
}

std::string ChannelCore::Awaiter::describe() const {
  return side_ == Sending ? "room in a channel" : "an item from a channel";
}

}  // namespace perdure::detail
