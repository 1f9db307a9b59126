// The settings of steps and of kinds of workflows, and the limits that are fixed.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace workflow_detail {
class Host;
class StepLimit;
}  // namespace workflow_detail

/// For an input, a signal, a call's message, a step's value or error, and a run's result.
inline constexpr std::size_t maxWorkflowValueSize = (std::size_t{16} << 20U) - 8192;
inline constexpr std::size_t maxStepNameSize = 200;

/// What a step's callable is given.
struct Attempt {
  /// The idempotency key: the same in each attempt of this step, and in no other step.
  std::string key;
  /// From 1.
  int number = 1;
  /// In a compensation that `Covers` a step, that step's key.
  std::string coveredKey{};
};

// Trivially destructible, so that it is safe as a temporary on g++ 12. Append only.
struct StepOptions {
  /// After this many attempts the workflow gets the error. 0: the run pauses after 70.
  int maxAttempts = 0;
  /// For each attempt, which is then cancelled and has an unknown outcome. 0: none.
  Duration timeout{};
  /// The pause after a failed attempt doubles from the first figure to the second. Jitter adds up
  /// to a quarter.
  Duration retryAfter = std::chrono::milliseconds(500);
  Duration maxRetryAfter = std::chrono::seconds(60);
  /// The name of one of `WorkflowOptions::resources`, or empty.
  std::string_view resource{};
};

/// Makes a compensation undo the step of that name, whose outcome may never be known. The step is
/// what the same branch awaits next, alone or as an argument of `all` or `any`.
struct Covers {
  std::string_view step;
};

/// A limit on the attempts that use something at once, in this process. Copies share it, so
/// several kinds can have one.
class StepResource {
 public:
  StepResource(std::string name, std::size_t limit);

 private:
  friend class workflow_detail::Host;
  std::string name_;
  std::shared_ptr<workflow_detail::StepLimit> limit_;
};

// Every member has an initializer, so that designated ones draw no warning. Append only.
struct WorkflowOptions {
  /// Attempts of this kind that run at once in this process. Others wait.
  std::size_t maxRunningSteps = 1024;
  std::vector<StepResource> resources{};
  /// From the end of a run until it is purged. `Duration::max()`: for ever.
  Duration retention = std::chrono::days(7);
  /// A run warns at four fifths of either, and pauses at the limit. A wait takes two entries, as
  /// does a retry, and a signal one. `continueAsNew` begins a new history.
  std::size_t maxHistoryEntries = 100'000;
  std::size_t maxHistoryBytes = std::size_t{256} << 20U;
  /// Signals that a run has not received yet. They may take 64 MiB together.
  std::size_t maxPendingSignals = 10'000;
  /// A run with a long history stays in memory while it waits, which spares it a replay, for as
  /// long as such runs of this kind take no more than this.
  std::size_t residentBytes = std::size_t{32} << 20U;
};

}  // namespace perdure

#pragma GCC visibility pop
