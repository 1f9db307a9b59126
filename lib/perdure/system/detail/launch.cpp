#include "perdure/system/detail/launch.hpp"

#include <condition_variable>
#include <mutex>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

Error errorOf(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Cancelled& cancelled) {
    return {ErrorCode::Cancelled, cancelled.what()};
  } catch (...) {
    return {ErrorCode::OutcomeUnknown, "the task threw: " + describe(exception)};
  }
}

Error neverFinished() { return {ErrorCode::Stopped, "the system shut down before the task ended"}; }

struct Latch::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  bool isSet = false;
};

Latch::Latch() : shared_(std::make_shared<Shared>()) {}

void Latch::set() const {
  const std::shared_ptr<Shared> shared = shared_;
  const std::lock_guard lock(shared->mutex);
  shared->isSet = true;
  shared->changed.notify_all();
}

void Latch::wait() const {
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait(lock, [this] { return shared_->isSet; });
}

}  // namespace perdure::detail
