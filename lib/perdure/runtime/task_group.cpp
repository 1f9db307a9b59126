#include "perdure/runtime/task_group.hpp"

#include <utility>

#include "perdure/runtime/detail/child_task.hpp"

namespace perdure {
namespace {

Result<void> cancelledOutcome() { return fail(ErrorCode::Cancelled, Cancelled().what()); }

Result<void> outcomeOf(Task<Result<void>>& ended) {
  // Throwing would be most of the cost of cancelling many tasks (`timers`).
  const std::exception_ptr& thrown = detail::TaskAccess::handle(ended).promise().exception;
  if (thrown && thrown == detail::cancellation()) return cancelledOutcome();
  try {
    return ended.await_resume();
  } catch (const Cancelled&) {
    return cancelledOutcome();
  }
}

}  // namespace

class TaskGroup::Member final : public detail::ChildTask {
 public:
  Member(TaskGroup& group, Task<Result<void>> task)
      : ChildTask(group.children_), group_(group), task_(std::move(task)) {
    start(detail::TaskAccess::handle(task_));
  }

 private:
  void takeOutcome() override { group_.ended(outcomeOf(task_)); }

  TaskGroup& group_;
  Task<Result<void>> task_;
};

TaskGroup::TaskGroup() = default;
TaskGroup::~TaskGroup() = default;

void TaskGroup::spawn(Task<Result<void>> task) {
  detail::requireOwnCaptures(task, "TaskGroup::spawn");
  children_.adopt(*new Member(*this, std::move(task)));
}

void TaskGroup::cancel() {
  cancelRequested_ = true;
  children_.cancel();
}

void TaskGroup::ended(Result<void> outcome) {
  if (outcome || error_ || (cancelRequested_ && outcome.error().code == ErrorCode::Cancelled))
    return;
  error_ = std::move(outcome).error();
  children_.cancel();
}

Task<Result<void>> TaskGroup::join() {
  std::exception_ptr exception;
  try {
    co_await children_.join();
  } catch (...) {
    exception = std::current_exception();
  }
  cancelRequested_ = false;
  std::optional<Error> error = std::exchange(error_, std::nullopt);
  if (exception) std::rethrow_exception(exception);
  if (error) co_return fail(std::move(*error));
  co_return {};
}

}  // namespace perdure
