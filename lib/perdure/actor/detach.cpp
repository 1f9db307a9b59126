#include "perdure/actor/detach.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/actor/detail/shard.hpp"

namespace perdure {
namespace {

/// Keeps the system busy while a detached task exists, and reports an end other than success. The
/// report is made by the destructor, because the task may be destroyed where it stands.
class DetachedWatch {
 public:
  explicit DetachedWatch(std::string destination) : destination_(std::move(destination)) {
    const detail::Shard* shard = detail::Shard::here();
    if (shard == nullptr) return;
    router_ = shard->router();
    busy_ = &shard->counters().handling;
    busy_->add();
  }
  DetachedWatch(const DetachedWatch&) = delete;
  DetachedWatch& operator=(const DetachedWatch&) = delete;
  ~DetachedWatch() {
    if (router_ == nullptr) return;
    busy_->add(-1);
    if (!outcome) outcome = fail(ErrorCode::OutcomeUnknown, "its sender ended before it had left");
    if (!*outcome) router_->deadLetter({destination_, "", outcome->error()});
  }

  std::optional<Result<void>> outcome;

 private:
  std::string destination_;
  /// Null on a scheduler that belongs to no system. It owns the counter.
  std::shared_ptr<detail::Router> router_;
  detail::Counter* busy_ = nullptr;
};

Task<Result<void>> runDetached(std::unique_ptr<DetachedWatch> watch, Task<Result<void>> task) {
  try {
    watch->outcome = co_await std::move(task);
  } catch (...) {
    watch->outcome = fail(ErrorCode::OutcomeUnknown,
                          "its sender threw: " + detail::describe(std::current_exception()));
  }
  co_return {};
}

Task<void> withoutResult(Task<Result<void>> task) {
  [[maybe_unused]] const auto alwaysSuccess = co_await std::move(task);
}

}  // namespace

void detach(std::string destination, Task<Result<void>> task) {
  detail::requireOwnCaptures(task, "detach");
  auto watched =
      runDetached(std::make_unique<DetachedWatch>(std::move(destination)), std::move(task));
  const detail::Handling* handling = detail::Handling::current();
  if (handling == nullptr) {
    detail::Scheduler::here().spawn(withoutResult(std::move(watched)));
  } else if (handling->cell != nullptr && handling->failure == nullptr) {
    handling->cell->startTask(detail::Handling::Role::Internal, std::move(watched));
  }
}

}  // namespace perdure
