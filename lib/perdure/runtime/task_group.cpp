#include "perdure/runtime/task_group.hpp"

#include <utility>

namespace perdure {
namespace {

Result<void> cancelledOutcome() { return fail(ErrorCode::Cancelled, Cancelled().what()); }

Result<void> outcomeOf(Task<Result<void>>& ended) {
  try {
    return ended.await_resume();
  } catch (const Cancelled&) {
    return cancelledOutcome();
  }
}

}  // namespace

TaskGroup::TaskGroup() = default;
TaskGroup::~TaskGroup() = default;

void TaskGroup::spawn(Task<Result<void>> task) {
  detail::requireOwnCaptures(task, "TaskGroup::spawn");
  children_.spawn(runChild(std::move(task)));
}

void TaskGroup::cancel() {
  cancelRequested_ = true;
  children_.cancel();
}

Task<void> TaskGroup::runChild(Task<Result<void>> task) {
  const bool cancelled = co_await detail::EndsCancelled<Result<void>>(task);
  Result<void> outcome = cancelled ? cancelledOutcome() : outcomeOf(task);
  if (outcome || error_ || (cancelRequested_ && outcome.error().code == ErrorCode::Cancelled))
    co_return;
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
