// What the runs of one kind share within a process. All of it may be used from any thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/runtime/channel.hpp"
#include "perdure/workflow/detail/definition.hpp"

namespace perdure::workflow_detail {

/// A semaphore. Only a task that has to wait takes a lock.
class StepLimit {
  struct Release {
    void operator()(StepLimit* limit) const;
  };

 public:
  using Permit = std::unique_ptr<StepLimit, Release>;

  explicit StepLimit(std::size_t limit);
  /// Null if there is no room.
  Permit tryAcquire();
  /// Throws Cancelled if the task is cancelled.
  Task<Permit> acquire();

 private:
  /// Below zero, it counts the tasks that wait.
  std::atomic<std::int64_t> room_;
  /// Holds the permits that are on their way to those.
  Channel<bool> handedOver_;
};

/// The right to run one attempt.
struct Permits {
  StepLimit::Permit resource, kind;
};

class Host {
 public:
  Host(std::string_view kindName, WorkflowOptions chosen, Definition code);

  /// False unless `resource` is empty or one of the options'.
  bool knows(std::string_view resource) const;
  std::optional<Permits> tryAcquire(std::string_view resource);
  Task<Permits> acquire(std::string resource);

  /// Changes a run's share of `WorkflowOptions::residentBytes` from `held` to `wanted`. It gives
  /// the new share, which is 0 if there is no room.
  std::size_t reside(std::size_t held, std::size_t wanted);
  /// Tells this life of the process from others. It is the first `drawn` that it is given.
  std::uint64_t life(std::uint64_t drawn);

  const std::string kind;
  const WorkflowOptions options;
  const Definition definition;

 private:
  StepLimit* limitOf(std::string_view resource) const;

  StepLimit running_;
  std::atomic<std::size_t> resident_ = 0;
  std::atomic<std::uint64_t> life_ = 0;
};

}  // namespace perdure::workflow_detail
