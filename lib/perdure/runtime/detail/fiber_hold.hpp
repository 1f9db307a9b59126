#pragma once

#include "perdure/runtime/detail/fiber.hpp"

namespace perdure::detail {

class FiberHold;
/// Of those on this thread, or null.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local FiberHold* newestFiberHold;

/// While it exists, the fibers that it covers do not run when they are woken. They are queued
/// again, in order, when it is destroyed. It cannot stop a fiber that is running, nor `startNow`.
class FiberHold {
 public:
  FiberHold();
  FiberHold(const FiberHold&) = delete;
  FiberHold& operator=(const FiberHold&) = delete;

  /// Whether a hold has taken `fiber`, which was about to run.
  static bool takes(Fiber& fiber) { return newestFiberHold != nullptr && anyTakes(fiber); }

 protected:
  ~FiberHold();
  virtual bool covers(const Fiber& fiber) const = 0;

 private:
  [[gnu::noinline]] static bool anyTakes(Fiber& fiber);

  Scheduler& scheduler_;
  FiberHold* older_;
  List<Job> held_;
};

}  // namespace perdure::detail
