#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <type_traits>

#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/detail/wait_list.hpp"

namespace perdure::detail {

/// One call of `runOn`, and the job that takes its outcome back to the scheduler. The task and the
/// worker share it, since the task may be destroyed first.
template <class F>
class WorkerCall final : public Job, public Pooled {
 public:
  using Value = std::invoke_result_t<F&>;

  explicit WorkerCall(F work) : work_(std::move(work)) {}

  static Task<Value> await(Workers& workers, std::shared_ptr<WorkerCall> call) {
    workers.post([call, port = Scheduler::here().port()]() mutable {
      WorkerCall& running = *call;
      try {
        running.value_.emplace(running.work_());
      } catch (...) {
        running.exception_ = std::current_exception();
      }
      running.whilePosted_ = std::move(call);
      port->post(running);
    });
    co_await call->done_.waitIgnoringCancellation("a worker thread");
    if (call->exception_) std::rethrow_exception(call->exception_);
    co_return std::move(*call->value_);
  }

 private:
  void run() override {
    done_.wakeAll();
    drop();
  }
  void drop() override { const auto last = std::move(whilePosted_); }

  F work_;
  std::optional<Value> value_;
  std::exception_ptr exception_;
  WaitList done_;
  std::shared_ptr<WorkerCall> whilePosted_;
};

/// Runs `work`, which returns a value, on `workers`, ignoring cancellation. The work goes on if the
/// task is destroyed, so it must not refer to the task's frame. On g++ 12 a closure with captures
/// may not be a temporary in a co_await expression: `return runOn(...)` from a plain function
/// instead.
template <class F>
Task<std::invoke_result_t<F&>> runOn(Workers& workers, F work) {
  return WorkerCall<F>::await(workers, std::make_shared<WorkerCall<F>>(std::move(work)));
}

}  // namespace perdure::detail
