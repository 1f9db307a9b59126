#pragma once

#include <coroutine>
#include <string>

#include "perdure/runtime/detail/fiber.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A condition variable for the fibers of one scheduler. Waiters wake in order of arrival.
class WaitList {
 public:
  class Awaiter final : public Wait, public ListHook<> {
   public:
    Awaiter(WaitList& list, const char* what, bool interruptible)
        : list_(list), what_(what), interruptible_(interruptible) {}

    bool await_ready() const { return interruptible_ && current.fiber->cancelled(); }
    void await_suspend(std::coroutine_handle<> coroutine) {
      park(coroutine);
      list_.waiters_.pushBack(*this);
    }
    /// False if the task was cancelled instead.
    bool await_resume() const { return woken_; }

    std::string describe() const override { return what_; }

   private:
    friend class WaitList;
    void interrupt() override {
      if (!interruptible_) return;
      unlink();
      wake();
    }

    WaitList& list_;
    const char* what_;
    bool interruptible_;
    bool woken_ = false;
  };

  /// `what` completes "waits for ...".
  Awaiter wait(const char* what) { return {*this, what, true}; }
  Awaiter waitIgnoringCancellation(const char* what) { return {*this, what, false}; }

  bool empty() const { return waiters_.empty(); }
  void wakeOne() {
    if (Awaiter* waiter = waiters_.popFront()) {
      waiter->woken_ = true;
      waiter->wake();
    }
  }
  void wakeAll() {
    while (!empty()) wakeOne();
  }

 private:
  List<Awaiter> waiters_;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
