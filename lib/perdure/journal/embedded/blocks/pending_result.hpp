#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/detail/wait_list.hpp"

namespace perdure::detail::blocks {

/// Carries one result from another thread to the scheduler on which it was made. The task that
/// waits for it may be destroyed meanwhile.
template <class T>
class PendingResult final : public Job {
 public:
  /// From any thread, once.
  static void send(std::shared_ptr<PendingResult> pending, Result<T> result) {
    const std::shared_ptr<Port> port = pending->port_;
    port->post(fill(std::move(pending), std::move(result)));
  }
  /// The same, but the caller posts the job to `port`.
  static Job& fill(std::shared_ptr<PendingResult> pending, Result<T> result) {
    PendingResult& job = *pending;
    job.result_.emplace(std::move(result));
    job.whilePosted_ = std::move(pending);
    return job;
  }
  const std::shared_ptr<Port>& port() const { return port_; }

  /// Await it before the scheduler runs anything else; then `take` the result.
  WaitList::Awaiter arrival() {
    invariant(!delivered_, "a journal's result is awaited before it can be delivered");
    return arrived_.waitIgnoringCancellation("the journal");
  }
  Result<T> take() { return std::move(*result_); }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  void run() override {
    delivered_ = true;
    arrived_.wakeAll();
    drop();
  }
  void drop() override { const auto last = std::move(whilePosted_); }

  std::shared_ptr<Port> port_ = Scheduler::here().port();
  std::optional<Result<T>> result_;
  WaitList arrived_;
  bool delivered_ = false;
  std::shared_ptr<PendingResult> whilePosted_;
};

}  // namespace perdure::detail::blocks
