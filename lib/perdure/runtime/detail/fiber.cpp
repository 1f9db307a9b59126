#include "perdure/runtime/detail/fiber.hpp"

#include <utility>

#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

constinit thread_local Current current{};

namespace {
// A chain of awaits that never waits goes to the back of the queue after this many.
constexpr int transfersPerRun = 512;
}  // namespace

void Fiber::start(std::coroutine_handle<> root) {
  root_ = next_ = root;
  scheduler_->schedule(*this);
}

[[gnu::flatten]] void Fiber::startNow(std::coroutine_handle<> root) {
  root_ = next_ = root;
  run();
}

void Fiber::cancel() {
  if (std::exchange(cancelled_, true)) return;
  while (ChildFiber* child = children_.popFront()) child->cancel();
  if (wait_ != nullptr) wait_->interrupt();
}

[[gnu::flatten]] void Fiber::run() {
  Fiber* outer = std::exchange(current.fiber, this);
  for (int budget = transfersPerRun; next_ && budget > 0; --budget) {
    std::exchange(next_, nullptr).resume();
    if (Job::linked()) break;  // woken as it parked, so it waits its turn
  }
  current.fiber = outer;
  scheduler_->ran(scope_);
  if (next_) {
    scheduler_->schedule(*this);
  } else if (root_.done()) {
    finished();
  }
}

ChildFiber::ChildFiber() : Fiber(currentScope()) {
  if (Fiber* parent = current.fiber) {
    parent->children_.pushBack(*this);
    cancelled_ = parent->cancelled_;
  }
}

Fiber& Wait::unpark() {
  Fiber& fiber = *std::exchange(fiber_, nullptr);
  fiber.wait_ = nullptr;
  fiber.next_ = coroutine_;
  return fiber;
}

void Wait::wake() {
  if (!parked()) return;
  Fiber& fiber = unpark();
  fiber.scheduler_->schedule(fiber);
}

[[gnu::flatten]] void Wait::wakeNow() { unpark().run(); }

}  // namespace perdure::detail
