#pragma once

#include <memory>

#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class DurableShard;
class Router;

/// Every few seconds it carries out the deletions that readers no longer hold back, and brings the
/// metrics of readers up to date. It lives on shard 0. While a journal that no other node shares
/// has neither readers nor deferred deletions, it does nothing.
class ReaderMonitor final : Fiber {
 public:
  explicit ReaderMonitor(DurableShard& shard);

  /// There may now be a reader or a deferred deletion. From any thread.
  static void wake(const std::weak_ptr<Router>& router);

 private:
  void finished() override {}
  Task<void> watch();
  /// Gives whether there is any reader.
  Task<Result<bool>> measure();
  void report(const Error& error) const;

  DurableShard& shard_;
  bool wanted_ = true;
  WaitList woken_;
  Task<void> task_;
};

}  // namespace perdure::detail
