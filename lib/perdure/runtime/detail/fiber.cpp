#include "perdure/runtime/detail/fiber.hpp"

#include <utility>

#include "perdure/runtime/detail/fiber_hold.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

constinit thread_local Current current{};
constinit thread_local NewestFrame newestFrame{};

void Fiber::start(std::coroutine_handle<> root) {
  root_ = next_ = root;
  scheduler_->schedule(*this);
}

void Fiber::cancel() {
  if (std::exchange(cancelled_, true)) return;
  while (ChildFiber* child = children_.popFront()) child->cancel();
  if (wait_ != nullptr) wait_->interrupt();
}

[[gnu::flatten]] void Fiber::run() {
  if (!FiberHold::takes(*this)) [[likely]] {
    proceed();
  }
}

ChildFiber::ChildFiber() : Fiber(currentScope()) {
  if (Fiber* parent = current.fiber) {
    parent->children_.pushBack(*this);
    cancelled_ = parent->cancelled_;
    late_ = parent->late_;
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

[[gnu::flatten]] void Wait::wakeNow() {
  invariant(parked(), "a wait is woken only once for each time that it parks");
  unpark().run();
}

}  // namespace perdure::detail
