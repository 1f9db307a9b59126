#pragma once

#include <chrono>
#include <stdexcept>
#include <utility>

#include "perdure/runtime/runtime.hpp"
#include "support/loop.hpp"

namespace perdure::test {

using namespace std::chrono_literals;

inline constexpr Duration forEver = 1000h;

/// A task that the test itself cancels, finishes or destroys. Needs a Rig.
template <class T>
class Started final : public detail::Fiber {
 public:
  explicit Started(Task<T> task, detail::Scope* scope = nullptr)
      : Fiber(scope), task_(std::move(task)) {
    start(detail::TaskAccess::handle(task_));
  }

  bool done() const { return done_; }
  T finish() {
    detail::Scheduler::here().runUntil([this] { return done_; });
    return task_.await_resume();
  }

 private:
  void finished() override { done_ = true; }

  Task<T> task_;
  bool done_ = false;
};

/// A Loop whose scheduler is the current one throughout.
class Rig : public Loop {
 public:
  using Loop::Loop;

  /// Runs until no task is ready, without blocking.
  void settle() {
    do {
      scheduler().tick();
      scheduler().driver().poll();
    } while (scheduler().hasWork());
  }

 private:
  detail::Scheduler::Entered entered_{scheduler()};
};

struct Connected {
  Socket near;
  Socket far;
};

inline Connected connectTo(Loop& loop, Listener& listener) {
  Socket near = must(loop.run(connect(listener.address())));
  return {std::move(near), must(loop.run(listener.accept()))};
}

inline Connected connectPair(Loop& loop) {
  Listener listener = must(loop.run(listen("127.0.0.1:0")));
  return connectTo(loop, listener);
}

}  // namespace perdure::test
