// What a run of a workflow shows of itself. All of these are records.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/actor/any_value.hpp"
#include "perdure/core/record.hpp"
#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure {

enum class RunState : std::uint8_t {
  /// A step or a call is under way.
  Running,
  /// For a time, a signal, a child or a step's next attempt.
  Waiting,
  /// It cannot go on until it is resumed.
  Paused,
  Completed,
  Failed,
  /// Also after `kill`.
  Cancelled,
};

enum class StepKind : std::uint8_t { Step, Call, Sleep, Receive, Child, DetachedChild };

enum class StepState : std::uint8_t {
  /// For room under a limit, or behind another call to its actor.
  Queued,
  Running,
  /// For its `due` time, a signal or a child.
  Waiting,
  /// It has paused the run.
  Stuck,
  Succeeded,
  Failed,
  /// It was cancelled before it had an outcome.
  Withdrawn,
};

/// In lower case.
std::string_view toString(RunState state);
std::string_view toString(StepKind kind);
std::string_view toString(StepState state);

/// An Error as a history keeps it.
struct StoredError {
  StoredError() = default;
  StoredError(Error error, Timestamp when)
      : code(error.code), message(std::move(error.message)), time(when) {}
  Error error() const { return {code, message}; }

  ErrorCode code = ErrorCode::Rejected;
  std::string message;
  Timestamp time{};
  PERDURE_RECORD("perdure.workflow.error", code, message, time);
};

/// One thing that a run has awaited, of any StepKind.
struct RunStep {
  /// From 0, in the order of their beginnings.
  std::uint32_t number = 0;
  StepKind kind = StepKind::Step;
  bool compensates = false;
  /// Empty for `run` itself. "2.1" is the first Flow that its second gave to `all` or `any`.
  std::string branch;
  /// "sleep" for a sleep, and the signal's stored name for a receive.
  std::string name;
  /// From 1, among those of its name in its branch.
  std::uint32_t occurrence = 1;
  /// As in `Attempt`.
  std::string key;
  /// The actor of a call, or the child: "peer/kind/id", without the parts that are empty.
  std::string target;

  StepState state = StepState::Waiting;
  Timestamp began{};
  std::optional<Timestamp> due, ended;
  std::uint32_t attempts = 0;
  /// An attempt may have taken effect without saying so.
  bool inDoubt = false;
  /// Of the last 8 attempts that failed, oldest first.
  std::vector<StoredError> failures;
  /// Set if it is Failed.
  std::optional<StoredError> error;
  /// What it gave, or the signal that it received.
  AnyValue value;

  PERDURE_RECORD("perdure.workflow.step", number, kind, compensates, branch, name, occurrence, key,
                 target, state, began, due, ended, attempts, inDoubt, failures, error, value);
};

/// It leaves out each value of more than 1 MiB, and cuts long messages short.
struct RunStatus {
  RunState state = RunState::Running;
  /// Why it is paused, has failed or was cancelled, or what it waits for.
  std::string reason;
  /// The last 500 that have begun since the last `continueAsNew`, without their values.
  std::vector<RunStep> steps;
  /// The first 500 that have not ended.
  std::vector<RunStep> waits;
  std::uint32_t stepCount = 0;

  AnyValue input, result;
  /// Set if it has failed or was cancelled.
  std::optional<StoredError> error;
  Timestamp started{};
  std::optional<Timestamp> ended;
  /// How often it has continued as new.
  std::uint64_t generation = 0;
  bool cancelRequested = false;
  std::uint64_t pendingSignals = 0;
  /// A blank value of each type of signal that it takes.
  std::vector<AnyValue> signalTypes;
  /// The runs that have it as a child, as in `RunStep::target`, and the id that it was forked from.
  std::vector<std::string> parents;
  std::string forkedFrom;
  std::uint64_t historyEntries = 0, historyBytes = 0;
  /// Set if the history nears a limit.
  std::string warning;

  PERDURE_RECORD("perdure.workflow.status", state, reason, steps, waits, stepCount, input, result,
                 error, started, ended, generation, cancelRequested, pendingSignals, signalTypes,
                 parents, forkedFrom, historyEntries, historyBytes, warning);
};

/// An entry of the list of runs.
struct RunSummary {
  std::string kind, id;
  RunState state = RunState::Running;
  /// When it came to that state.
  Timestamp since{};
  /// The start of why it is paused, has failed or was cancelled.
  std::string reason;
  PERDURE_RECORD("perdure.workflow.summary", kind, id, state, since, reason);
};

/// A run that is paused, or that is retrying a step.
struct StuckRun {
  std::string kind, id;
  bool paused = false;
  /// When its trouble began. Further attempts, and a pause that follows them, leave this as it is.
  Timestamp since{};
  /// The step's name, if one is to blame, and the start of the pause's reason or of the last error.
  std::string step, reason;
  /// Those of that step that have failed.
  std::uint32_t attempts = 0;
  /// Empty while it is paused, and while an attempt runs or waits for room.
  std::optional<Timestamp> nextTry;
  PERDURE_RECORD("perdure.workflow.stuckRun", kind, id, paused, since, step, reason, attempts,
                 nextTry);
};

}  // namespace perdure

#pragma GCC visibility pop
