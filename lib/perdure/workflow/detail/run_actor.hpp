// The actor of one run. It stores what happens, gives that to the code, and does what the code
// asks for next.
//
// Each message and each attempt's end makes a *round*: it records an event, and `advance` then
// records whatever follows, without waiting for the disk. So a step's outcome and the beginning of
// the next step share a commit. An attempt waits for that commit before it runs.
//
// A crash may keep only the first writes of a round, or come while a step runs. No message may ever
// load such a run. So the first write of a round *arms* the run with a durable timer, and only the
// last write of a round that leaves nothing under way removes that. If the timer fires meanwhile,
// its message is kept unanswered, and so stays due at no cost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/persistence/persistent_actor.hpp"
#include "perdure/workflow/detail/execution.hpp"
#include "perdure/workflow/detail/history.hpp"
#include "perdure/workflow/detail/host.hpp"

namespace perdure::workflow_detail {

/// Its keys are the names of the RunStates, and its values are Listed.
inline constexpr std::string_view runIndex = "perdure.runs";

inline constexpr std::string_view dueTimer = "due";

struct Listed {
  Timestamp since{};
  std::string reason;
  PERDURE_RECORD("perdure.workflow.listed", since, reason);
};

/// The timer of an armed run.
struct GoOn {
  PERDURE_RECORD("perdure.workflow.goOn");
};
/// The timer of the earliest wait, or of the end of the retention.
struct Due {
  PERDURE_RECORD("perdure.workflow.due");
};
/// Looks for those who have stopped waiting for the result.
struct Sweep {};

using RunMessages = Messages<Start, Signal, Control, Fork, GetOutcome, GetStatus, GetSteps,
                             ChildEnded, Copy, GoOn, Due, Sweep>;

class RunActor final : public PersistentActor<History, RunMessages> {
 public:
  explicit RunActor(std::shared_ptr<Host> host);
  ~RunActor() override;

  Task<Result<void>> handle(Start start);
  Task<Result<void>> handle(Signal signal);
  Task<Result<void>> handle(Control request);
  Task<Result<void>> handle(Fork fork);
  Task<Result<void>> handle(Copy copy);
  Task<void> handle(GetOutcome, Responder<Outcome> responder);
  Task<Result<RunStatus>> handle(GetStatus);
  Task<Result<std::vector<RunStep>>> handle(GetSteps get);
  Task<void> handle(ChildEnded ended);
  Task<void> handle(GoOn, Responder<void> responder);
  Task<void> handle(Due);
  Task<void> handle(Sweep);

  Task<Result<void>> onRejected(Unconfirmed delivery) override;
  Task<Result<void>> onUnconfirmed(Unconfirmed delivery) override;
  Task<Result<void>> onHeld(Unconfirmed delivery) override;

 private:
  // run_actor.cpp: requests.
  std::string title() const;
  /// Rejects it, if the message is a delivery, which would otherwise be resent for ever.
  tl::unexpected<Error> refuse(ErrorCode code, std::string_view why) const;
  Result<void> requireRun();
  Result<void> requireOpen();
  Result<void> begin(Start start);
  Result<void> join(const AnyValue& input, const std::optional<Parent>& parent);
  Result<void> control(Action action);
  Result<void> purgeRun();
  void watchWaiters();

  // run_actor_rounds.cpp.
  /// One atomic write. It throws WriteFailed if that is refused.
  template <class... Parts>
  void record(const Parts&... parts) {
    if (armed_) return checkStarted(persistAsync(parts...));
    checkStarted(persistAsync(parts..., arming()));
    armed_ = true;
  }
  static void checkStarted(const Write& write);
  Record arming();
  void advance();
  bool makeProgress();
  Task<Result<void>> advanceLater();
  bool endNextWait();
  /// Gives false, for `makeProgress`.
  bool pause(std::string_view reason, std::string_view stepName = {},
             std::optional<std::uint32_t> stranded = {});
  /// For a step whose outcome the code will never get. False if that pauses the run.
  bool dismiss(const Step& unseen);
  /// Pauses the run if it has none.
  bool hasRoomInHistory();
  void conclude(const Execution::Ending& ending);
  void end(RunState as, Outcome outcome, bool killed);
  void continueAsNew(AnyValue input);
  void dropExecution();
  Record listing(RunState as);
  void listTrouble(Batch& changes);
  std::optional<Timestamp> nextDue() const;
  void settle();
  /// Answers the message of a timer that has been removed or replaced.
  void releaseGoOn();
  void chooseUnloading();

  // run_actor_steps.cpp.
  const Step& step(std::uint32_t number) const { return state().steps[number]; }
  void beginStep(Wait& wait);
  void beginChild(Wait& wait, Event<Began>& began);
  void takeUpOpenSteps();
  void cancelStep(const Step& cancelled);
  void retry(std::uint32_t number);
  void queue(std::uint32_t number);
  bool startQueuedCall();
  Task<Result<void>> attemptWhenRoom(std::uint64_t epoch, std::uint32_t number,
                                     std::string resource);
  void launch(std::uint32_t number, Permits permits);
  Task<Result<void>> attempt(std::uint32_t number, Permits permits);
  void attemptEnded(const Step& ended, Result<AnyValue> result);
  void attemptFailed(const Step& failed, const Error& error, std::uint64_t foundBy);
  void failForGood(const Step& failed, Error error);
  void finish(std::uint32_t number, Outcome outcome);
  void watchDeliveries();
  Task<Result<void>> awaitConfirmations();
  const Step* stepOf(const Unconfirmed& delivery) const;

  const std::shared_ptr<Host> host_;
  /// Null until the code is needed. It is kept while an attempt runs, which may use its locals.
  std::unique_ptr<Execution> execution_;
  std::size_t attempts_ = 0;
  /// Rises whenever the numbers of steps begin again.
  std::uint64_t epoch_ = 0;
  /// The Queued steps that have a task waiting for room, with their epochs.
  std::set<std::pair<std::uint64_t, std::uint32_t>> awaitingRoom_;
  /// The Queued calls, by their targets, and the targets that may have become free.
  std::map<std::string, std::deque<std::uint32_t>> queuedCalls_;
  WorkQueue<std::string> freedTargets_;
  bool mustTakeUp_ = false;
  bool watchesDeliveries_ = false;
  bool advancesLater_ = false;
  bool warned_ = false;

  // What this incarnation has stored beside its events. At first it knows nothing.
  bool armed_ = false;
  std::optional<RunState> listed_;
  /// The value in the index of stuck runs, which is empty if it has none there.
  std::optional<std::string> listedTrouble_;
  std::optional<std::optional<Timestamp>> due_;
  std::optional<Responder<void>> goOn_;

  std::vector<Responder<Outcome>> waiters_;
  bool sweeps_ = false;
  Duration sweepAfter_{};
  std::size_t resident_ = 0;
};

}  // namespace perdure::workflow_detail
