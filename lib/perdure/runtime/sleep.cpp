#include "perdure/runtime/sleep.hpp"

#include "perdure/runtime/detail/cancellation.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure {
namespace {

class Sleep final : public detail::Wait, detail::Timer {
 public:
  explicit Sleep(Duration duration) : duration_(duration) {}

  bool await_ready() const { return detail::current.fiber->cancelled(); }
  void await_suspend(std::coroutine_handle<> coroutine) {
    park(coroutine);
    detail::Scheduler::here().startTimer(*this, duration_);
  }
  void await_resume() const {}
  std::string describe() const override { return "a timer"; }

 private:
  void expired() override { wake(); }
  void interrupt() override { wake(); }

  Duration duration_;
};

class Yield final : public detail::Wait, public std::suspend_always {
 public:
  void await_suspend(std::coroutine_handle<> coroutine) {
    park(coroutine);
    wake();
  }
  std::string describe() const override { return "its turn"; }
};

}  // namespace

Task<void> yield() {
  Yield wait;
  co_await wait;
  co_await detail::ReportCancellation();
}

Task<void> sleep(Duration duration) {
  Sleep wait(duration);
  co_await wait;
  co_await detail::ReportCancellation();
}

Task<Result<void>> trySleep(Duration duration) {
  Sleep wait(duration);
  co_await wait;
  // A text this short needs no allocation (`timers/cancelled`).
  if (detail::current.fiber->cancelled()) co_return fail(ErrorCode::Cancelled, "sleep cancelled");
  co_return {};
}

}  // namespace perdure
