// Carries out Journal::eraseDeleted.
//
// First an ExactSweep takes the deleted data out of the store's entries. Then the store's Scrubber
// overwrites what its files still hold of the old entries. Both go in short steps between the
// commits of other writers, and neither stores any progress: after a crash, the next call starts
// again.
//
// A pass reads the whole store, however little was deleted. So one runs at a time, and it serves
// all the calls that were waiting when it began.
#pragma once

#include <atomic>
#include <functional>

#include "perdure/journal/embedded/blocks/exact_sweep.hpp"
#include "perdure/journal/embedded/blocks/shared_blocks.hpp"
#include "perdure/runtime/detail/platform.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {
class Logger;
}

namespace perdure::detail::blocks {

/// Works from any scheduler.
class Eraser {
 public:
  /// What it needs of the journal.
  struct Host {
    std::shared_ptr<KeyValueStore> store;
    /// Commits a step, after every write that was acknowledged.
    std::function<Task<Result<void>>(ErasureStep)> commit;
    /// Removes from the commit log all that the store has.
    std::function<Task<Result<void>>()> wipeLog;
    /// The thread that commits, and threads that may read for long.
    Workers& writer;
    Workers& readers;
    Logger& logger;
  };

  explicit Eraser(Host host) : host_(std::move(host)) {}

  Task<Result<void>> erase();

 private:
  struct EndPass {
    void operator()(Eraser* eraser) const { eraser->passing_ = false; }
  };

  Task<Result<void>> pass();
  Task<Result<void>> scrub();
  Task<Result<void>> commit(std::shared_ptr<ExactSweep> sweep) const;
  template <class F>
  auto runStep(Workers& workers, F step) const;

  const Host host_;
  std::atomic<bool> passing_ = false;
  /// Passes are numbered from 1.
  std::atomic<std::uint64_t> lastBegun_ = 0;
  std::atomic<std::uint64_t> lastSucceeded_ = 0;
};

}  // namespace perdure::detail::blocks
