// What a run stores. A `step` is the number of a Began, counted from the last Started.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/workflow/detail/messages.hpp"

namespace perdure::workflow_detail {

/// Begins a history: the first, or the one after a `continueAsNew`.
struct Started {
  Timestamp time{};
  AnyValue input;
  Digest root;
  std::uint64_t generation = 0;
  PERDURE_RECORD("perdure.workflow.started", time, input, root, generation);
};

struct Adopted {
  Parent parent;
  PERDURE_RECORD("perdure.workflow.adopted", parent);
};

struct Signalled {
  Timestamp time{};
  AnyValue signal;
  PERDURE_RECORD("perdure.workflow.signalled", time, signal);
};

struct Began {
  Timestamp time{};
  StepKind kind = StepKind::Step;
  bool compensates = false;
  std::string branch, name;
  std::uint32_t occurrence = 0;
  Digest key;
  std::string target;
  /// Running means that its first attempt may begin once this is durable.
  StepState state = StepState::Waiting;
  std::optional<Timestamp> due;
  /// Set for a child, so that a kill reaches it whatever has become of the code.
  std::optional<ActorRef<RunProtocol>> child;
  PERDURE_RECORD("perdure.workflow.began", time, kind, compensates, branch, name, occurrence, key,
                 target, state, due, child);
};

/// A step whose pause is over has to wait for room.
struct Queued {
  std::uint32_t step = 0;
  PERDURE_RECORD("perdure.workflow.queued", step);
};

/// Another attempt may begin once this is durable.
struct Attempted {
  std::uint32_t step = 0;
  PERDURE_RECORD("perdure.workflow.attempted", step);
};

struct AttemptFailed {
  std::uint32_t step = 0;
  StoredError error;
  bool inDoubt = false;
  /// Empty if the step stays as it is, as a call does that is being resent.
  std::optional<Timestamp> retry;
  /// If a recovery found the attempt under way, the life of the process that found it. Else 0.
  std::uint64_t foundBy = 0;
  PERDURE_RECORD("perdure.workflow.attemptFailed", step, error, inDoubt, retry, foundBy);
};

struct Stuck {
  std::uint32_t step = 0;
  std::string reason;
  PERDURE_RECORD("perdure.workflow.stuck", step, reason);
};

/// A receive with a `takesSignal` has the oldest signal of its type as its value.
struct Finished {
  Timestamp time{};
  std::uint32_t step = 0;
  Outcome outcome;
  bool withdrawn = false;
  bool takesSignal = false;
  PERDURE_RECORD("perdure.workflow.finished", time, step, outcome, withdrawn, takesSignal);
};

struct Patched {
  std::string name;
  PERDURE_RECORD("perdure.workflow.patched", name);
};

/// What the code did between two inputs that no wait shows. Only a replay reads it, to compare.
struct Noted {
  /// How many inputs the code had been given.
  std::uint32_t inputs = 0;
  /// A hash of the compensations that it registered, and the first of their names.
  std::uint64_t compensations = 0;
  std::string names;
  /// Its calls of `random`.
  std::uint64_t draws = 0;
  /// The branches that it began: for each fingerprint of each, a hash of its place, and itself.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> branches;
  PERDURE_RECORD("perdure.workflow.noted", inputs, compensations, names, draws, branches);
};

/// The code never got the signal that this receive took, so it is pending again.
struct Returned {
  std::uint32_t step = 0;
  /// In a fork, which has none of the signals of the run that it copies.
  bool copied = false;
  PERDURE_RECORD("perdure.workflow.returned", step, copied);
};

struct Paused {
  Timestamp time{};
  std::string reason;
  /// The name of the step, if one is to blame.
  std::string step;
  /// A step whose effect the code never got. A resume, but no `retryNow`, accepts that it stays.
  std::optional<std::uint32_t> stranded;
  PERDURE_RECORD("perdure.workflow.paused", time, reason, step, stranded);
};

struct Resumed {
  Timestamp time{};
  bool endsBackOffs = false;
  PERDURE_RECORD("perdure.workflow.resumed", time, endsBackOffs);
};

struct CancelRequested {
  Timestamp time{};
  PERDURE_RECORD("perdure.workflow.cancelRequested", time);
};

/// Follows what a fork has copied. Later steps have keys of the new root.
struct Forked {
  Timestamp time{};
  Digest root;
  std::string from;
  std::uint32_t step = 0;
  PERDURE_RECORD("perdure.workflow.forked", time, root, from, step);
};

struct Ended {
  Timestamp time{};
  RunState state = RunState::Completed;
  Outcome outcome;
  bool killed = false;
  PERDURE_RECORD("perdure.workflow.ended", time, state, outcome, killed);
};

/// From the run that is forked to the new one.
struct Copy {
  using Step = std::pair<Began, Finished>;
  Started started;
  std::vector<std::variant<Step, Forked>> inputs;
  std::vector<std::string> patches;
  std::string from;
  std::uint32_t step = 0;
  std::vector<Noted> notes;
  /// The copied receives that have given their signals back.
  std::vector<std::uint32_t> returned;
  PERDURE_RECORD("perdure.workflow.copy", started, inputs, patches, from, step, notes, returned);
};

}  // namespace perdure::workflow_detail
