// What the actor of a run is sent. Values travel as AnyValue, so one compiled actor serves every
// workflow.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/workflow/detail/namespace.hpp"
#include "perdure/workflow/run_status.hpp"

#pragma GCC visibility push(default)

namespace perdure::workflow_detail {

/// A step's key, or the root from which a run's keys are made.
struct Digest {
  std::uint64_t high = 0, low = 0;
  bool operator==(const Digest&) const = default;
  PERDURE_RECORD("perdure.workflow.digest", high, low);
};

/// How a step or a run has ended.
struct Outcome {
  Outcome() = default;
  explicit Outcome(AnyValue given) : value(std::move(given)) {}
  Outcome(Error failure, Timestamp time) : error(std::in_place, std::move(failure), time) {}

  /// Empty for `void`.
  AnyValue value;
  std::optional<StoredError> error;
  PERDURE_RECORD("perdure.workflow.outcome", value, error);
};

struct ChildEnded {
  std::uint32_t step = 0;
  Digest key;
  Outcome outcome;
  PERDURE_RECORD("perdure.workflow.childEnded", step, key, outcome);
};

/// The step of another run that awaits this one.
struct Parent {
  ActorRef<Messages<ChildEnded>> run;
  std::uint32_t step = 0;
  Digest key;
  bool operator==(const Parent&) const = default;
  PERDURE_RECORD("perdure.workflow.parent", run, step, key);
};

struct Start {
  AnyValue input;
  std::optional<Parent> parent;
  PERDURE_RECORD("perdure.workflow.start", input, parent);
};

struct Signal {
  AnyValue signal;
  PERDURE_RECORD("perdure.workflow.signal", signal);
};

enum class Action : std::uint8_t { Cancel, Kill, Resume, RetryNow, Purge, Check };

struct Control {
  Action action = Action::Check;
  PERDURE_RECORD("perdure.workflow.control", action);
};

struct Fork {
  std::string id;
  /// The first step of this name, or if it is empty the step of this number.
  std::string name;
  std::uint32_t number = 0;
  PERDURE_RECORD("perdure.workflow.fork", id, name, number);
};

struct GetOutcome {
  using Reply = Outcome;
  PERDURE_RECORD("perdure.workflow.getOutcome");
};

struct GetStatus {
  using Reply = RunStatus;
  PERDURE_RECORD("perdure.workflow.getStatus");
};

struct GetSteps {
  using Reply = std::vector<RunStep>;
  std::uint32_t first = 0;
  std::uint64_t limit = 0;
  PERDURE_RECORD("perdure.workflow.getSteps", first, limit);
};

/// What `expose` lets peers send.
using RunProtocol =
    Messages<Start, Signal, Control, Fork, GetOutcome, GetStatus, GetSteps, ChildEnded>;

}  // namespace perdure::workflow_detail

#pragma GCC visibility pop
