// The state of a run: its events, applied. It knows nothing of the workflow's code, so a run can
// show itself, take signals and store outcomes without a replay.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "perdure/workflow/detail/events.hpp"

namespace perdure::workflow_detail {

/// What tools call the state of a run. They tell it by its first type of event, Started.
inline constexpr std::string_view historyName = "perdure.workflow.history";

/// Its `key` is left empty, in favour of `digest`.
struct Step : RunStep {
  bool isOpen() const { return state < StepState::Succeeded; }
  /// For an error: "step 'charge'", with its occurrence and its branch unless they are the first.
  std::string describe() const;

  Digest digest;
  std::optional<ActorRef<RunProtocol>> child;
  /// How many inputs the history had when it began.
  std::uint32_t inputsBefore = 0;
  std::uint32_t attemptsBeforeResume = 0;
  /// The lives of the process that have ended during its last attempts, and the one that saw the
  /// last of those ends.
  std::uint32_t deaths = 0;
  std::uint64_t lastFoundBy = 0;
  /// It gets another attempt even if it is cancelled, so that its outcome becomes known.
  bool owedAttempt = false;
  /// The code never got its outcome, and that is settled: its signal is pending again, or a resume
  /// has accepted its effect.
  bool dismissed = false;
  /// The `PendingSignal::number` of the signal that it took.
  std::uint64_t signal = 0;
};

std::string describeStep(StepKind kind, bool compensates, std::string_view branch,
                         std::string_view name, std::uint32_t occurrence);

/// Something that moves the code on. A replay gives it these in the same order.
struct Input {
  enum class Type : std::uint8_t { Outcome, Cancel, Fork };
  Type type = Type::Outcome;
  /// The number of the step, or of the fork.
  std::uint32_t step = 0;
  Timestamp time{};
};

struct PendingSignal {
  /// Orders signals of different types.
  std::uint64_t number = 0;
  Timestamp time{};
  AnyValue value;
};

/// What `continueAsNew` keeps.
struct Lasting {
  /// Empty in generation 0.
  AnyValue firstInput;
  std::vector<Parent> parents;
  /// By the stored name of their type. No queue is empty.
  std::map<std::string, std::deque<PendingSignal>, std::less<>> signals;
  std::size_t signalCount = 0, signalBytes = 0;
  std::uint64_t lastSignal = 0;
  /// Of the events since the last purge, which a load has to read.
  std::size_t storedEntries = 0, storedBytes = 0;
  /// It may have an entry in the index of stuck runs.
  bool hadTrouble = false;
};

/// What `continueAsNew` begins anew.
struct Generation {
  std::optional<Started> started;
  /// The last made this run, and the others the runs that it descends from.
  std::vector<Forked> forks;
  std::optional<Ended> ended;
  std::optional<Paused> pause;
  /// Set while it is paused or has steps that are `failing`.
  std::optional<Timestamp> troubleSince;
  bool cancelRequested = false;

  std::vector<Step> steps;
  std::vector<Input> inputs;
  /// Each with the number of inputs before it.
  std::map<std::string, std::size_t, std::less<>> patches;
  /// In the order of their `inputs`.
  std::vector<Noted> notes;
  std::size_t entries = 0, bytes = 0;

  // The open steps, as the run looks for them.
  std::set<std::pair<Timestamp, std::uint32_t>> timers;
  std::set<std::uint32_t> receives;
  std::map<std::uint32_t, std::string> stuck;
  /// Those whose last attempt has failed.
  std::set<std::uint32_t> failing;
  /// Those that are Queued or Running.
  std::size_t busy = 0;
  /// The calls and detached children that are Running, by their targets.
  std::map<std::string, std::uint32_t, std::less<>> deliveries;
};

/// It is no record, so that it is never saved as a snapshot.
struct History : Lasting, Generation {
  using Events = perdure::Events<Started, Adopted, Signalled, Began, Queued, Attempted,
                                 AttemptFailed, Stuck, Finished, Patched, Noted, Returned, Paused,
                                 Resumed, CancelRequested, Forked, Ended>;

  bool isOpen() const { return started && !ended; }
  RunState state() const;
  /// The input that a second start has to equal.
  const AnyValue& startInput() const { return firstInput.empty() ? started->input : firstInput; }

  void apply(const Started& event);
  void apply(const Adopted& event);
  void apply(const Signalled& event);
  void apply(const Began& event);
  void apply(const Queued& event);
  void apply(const Attempted& event);
  void apply(const AttemptFailed& event);
  void apply(const Stuck& event);
  void apply(const Finished& event);
  void apply(const Patched& event);
  void apply(const Noted& event);
  void apply(const Returned& event);
  void apply(const Paused& event);
  void apply(const Resumed& event);
  void apply(const CancelRequested& event);
  void apply(const Forked& event);
  void apply(const Ended& event);

 private:
  void count(std::size_t payload);
  void beginTrouble(Timestamp time);
  void endTroubleIfOver();
  void enlist(const Step& step);
  void move(Step& step, StepState to, std::optional<Timestamp> due = {});
  AnyValue takeSignal(Step& receive);
};

}  // namespace perdure::workflow_detail
