// Bounds what all of a broker's beanstalk connections hold in memory together.
//
// Any connection may use a few KiB, which is enough for every command but those with a large job
// or a long list. What it uses beyond that is charged to one budget, in one of two ways:
//
// - Buffers that only make it faster are taken if less than half of the budget is in use.
// - For a large job or a list it waits until some of the budget is left, and then takes what it
//   needs. So the budget is exceeded by one job or list at most.
//
// A connection never waits while it holds a charge of the second sort, and holds one only as long
// as its client keeps up (`BeanstalkOptions::writeTimeout`). So every wait ends.
//
// The sum counts in `Limits::memory` too, and the budget is used up as well when that has no room.
#pragma once

#include <chrono>
#include <cstddef>
#include <utility>

#include "perdure/actor/memory_account.hpp"
#include "perdure/queue/detail/waiters.hpp"

namespace perdure::queue::detail::beanstalk {

class BufferBudget {
 public:
  /// A share of the budget, which is given back when it is destroyed.
  class Charge {
   public:
    explicit Charge(BufferBudget& budget) : budget_(budget) {}
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge() { set(0); }

    std::size_t bytes() const { return bytes_; }
    void set(std::size_t bytes) {
      if (bytes == bytes_) return;
      const bool less = bytes < bytes_;
      budget_.used_ += bytes - std::exchange(bytes_, bytes);
      budget_.account_.set(budget_.used_);
      if (less) budget_.wakeWaiters();
    }

   private:
    BufferBudget& budget_;
    std::size_t bytes_ = 0;
  };

  explicit BufferBudget(std::size_t limit) : limit_(limit) {}

  bool canSpare(std::size_t bytes) const {
    return used_ + bytes <= limit_ / 2 && account_.hasRoom();
  }
  bool exhausted() const { return used_ > limit_ || (used_ != 0 && !account_.hasRoom()); }
  bool isAwaited() const { return waiters_.size() != 0; }

  /// Fails only if it is cancelled. Another task may run first, so look again afterwards.
  Task<Result<void>> awaitRoom() {
    Notifier notifier;
    const std::vector<std::string> line(1);
    const Waiter waiter(waiters_, line, notifier, [] { return true; });
    // Nothing says when others give back the system's memory.
    while (exhausted() && !waiter.served())
      PERDURE_CHECK(co_await notifier.wait(std::chrono::seconds(1)));
    co_return {};
  }

 private:
  // All are woken together, and so only once there is room for many.
  void wakeWaiters() {
    if (isAwaited() && used_ <= limit_ - limit_ / 4 && !exhausted())
      waiters_.offer("", [] { return true; });
  }

  std::size_t limit_;
  std::size_t used_ = 0;
  MemoryAccount account_;
  Waiters waiters_;
};

}  // namespace perdure::queue::detail::beanstalk
