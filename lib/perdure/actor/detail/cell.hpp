#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "perdure/actor/detail/gate.hpp"
#include "perdure/actor/detail/handling.hpp"
#include "perdure/actor/detail/mailbox.hpp"
#include "perdure/actor/detail/write_wait.hpp"

namespace perdure::detail {

class ActorBase;
class Inbox;
class Shard;
struct Handler;
struct Kind;

/// What the library keeps for one loaded actor: its mailbox, its turn and its life cycle. It lasts
/// through restarts, each of which begins a new incarnation of the user's object.
///
/// cell.cpp handles messages; cell_life.cpp starts, restarts and stops. A cell is destroyed only
/// from the top of a job, never under one of its own functions.
///
/// The entry points of a message's path are `flatten`ed, and what is rare on it is `noinline`.
class Cell : public Job, public Pooled {
 public:
  Cell(Shard& shard, std::shared_ptr<const Kind> kind, TargetPtr target);
  ~Cell() override;

  std::uint64_t hash() const { return target_->hash(); }
  const TargetPtr& target() const { return target_; }
  /// For messages.
  std::string name() const { return toString(target_->key()); }
  const Kind& kind() const { return *kind_; }
  Shard& shard() const { return shard_; }
  Gate& gate() { return desk().gate; }
  bool isEntity() const { return !target_->key().kind().empty(); }
  bool hasActor() const { return actor_ != nullptr; }
  bool hasFailed() const { return phase_ == Phase::Failed; }
  bool isEnding() const { return phase_ > Phase::Running; }
  /// The running task's, if it is this actor's.
  Handling* ownHandling() const {
    Handling* handling = Handling::current();
    return handling != nullptr && handling->cell == this ? handling : nullptr;
  }

  void arrive(Envelope& envelope);
  /// Queues a note of this incarnation's, or destroys it if the cell is closing.
  void remind(Envelope& note);
  /// Something has changed that may let the cell go on.
  void advance();

  /// Starts loading what its oldest handler needs to end and to answer. Each step follows pointers
  /// in what the one before has loaded, so take many cells through each, and their misses overlap.
  void prefetchStep(unsigned step) const;
  static constexpr unsigned prefetchSteps = 4;

  void runBeside(Handling::Role role, Task<Result<void>> task);
  void startTimer(std::string_view key, Duration delay, BodyPtr message);
  void cancelTimer(std::string_view key);

  /// For Handling.
  void finished(Handling& handling, Answer&& answer, const std::exception_ptr& exception);
  void respond(Handling& handling, Answer&& answer);
  /// The first write that may have been for this handling's message, or 0.
  std::uint64_t firstWriteOf(const Handling& handling);

  /// For Responder.
  void responderTaken() { ++desk().responders; }
  void responderUsed() { --desk().responders; }
  /// `task` is about to give `answer` for `handling`, so what it has written may have been for
  /// that.
  virtual void attributeWrites(Handling& /*task*/, Handling& /*handling*/, const Answer&) {}

  /// Stops once the mailbox is empty. Nothing more may arrive.
  void close();
  /// Closes so that the actor can start on another node, and gives back what it has not handled.
  void dismiss(List<Envelope>& unhandled);
  /// Ends the incarnation at once, as a crash does. The cell is then fit only to be destroyed.
  void abort(const Error& why);

  Cell* nextInBucket = nullptr;

 protected:
  /// What a failure means for the next restart.
  enum class Blame : std::uint8_t {
    /// It counts towards the limit.
    Actor,
    /// It does not: the journal is away or full.
    Journal,
    /// Trying again cannot help.
    Hopeless,
  };

  ActorBase& actor() const { return *actor_; }
  bool hasOpenResponder() { return desk().responders != 0; }
  /// Running, with no message, task, timer or output.
  bool isIdle() const;
  bool hasTurn(const Handling& handling) const { return turn_ == &handling; }
  bool hasWriterUpTo(std::uint64_t ticket) {
    return !desk().writers.empty() && desk().writers.front()->ticket <= ticket;
  }

  /// Takes the turn from `wait.handling` until its write is decided.
  void yieldTurn(WriteWait& wait);
  /// The same for a task that keeps the turn, or never had it.
  void waitInPlace(WriteWait& wait) { wait.joinQueue(desk().waiters); }
  /// The gate has decided some writes.
  void wakeWaiters();
  /// Gives the turn to a new handling of `request`, which the caller starts.
  Handling& beginMessage(Envelope& request);
  /// Finds the handler of a message and runs it.
  void handle(Envelope& envelope, const RawId& delivery = {});
  /// Answers without handling.
  void answerUnhandled(Envelope& envelope, Answer&& answer);
  void answer(Handling& handling, Answer&& answer);
  /// Ends the incarnation, to restart.
  void fault(Error error, Blame blame);
  /// Ends the incarnation, for good if the actor was spawned.
  void beginStop();

  /// Makes the user's object, ready for `onStart`.
  virtual Task<Result<void>> load();
  /// After `load`, and before any of the user's tasks.
  virtual void loaded() {}
  virtual Inbox& inbox();
  /// Deals with the envelope that has left the mailbox.
  virtual void take(Envelope& envelope);
  /// Sets the verdict of a request that has its answer, and records that it is consumed.
  virtual void conclude(Handling& handling, Envelope& request);
  /// Takes a Release that has left the mailbox.
  virtual void release(TrackedEnvelope& tracked);
  /// Whether a Responder's answer has to wait for the end of its handler, which is running.
  virtual bool defersAnswer(const Handling&, const Answer&) const { return false; }
  /// False if it has arranged to be run again once messages may be taken.
  virtual bool mayTakeMessage() { return true; }
  virtual void becameIdle() {}
  /// No task runs any more. False, until an `advance`, while a write may still land.
  virtual bool finishWrites() { return true; }
  /// The incarnation has ended.
  virtual void discard() {}

  /// The error for a Release that Inbox cannot take yet.
  static Error releaseTooEarly();
  void construct();

 private:
  enum class Phase : std::uint8_t {
    New,
    Starting,
    Running,
    /// Stopping: its tasks end, then `onStop` runs.
    Finishing,
    InOnStop,
    /// Its tasks end and its writes land.
    Ending,
    /// Between incarnations.
    Resting,
    Failed,
  };
  class ActorTimer;
  struct Extras;

  /// What a cell needs only while it is busy. Among many actors, an idle one gives it back.
  struct Desk : Pooled {
    explicit Desk(std::uint64_t tickets) : gate(tickets) {}
    bool isClear() const { return mailbox.empty() && gate.isOpen() && waiters.empty(); }
    WriteWait* readyWriter() const {
      WriteWait* first = writers.front();
      return first != nullptr && gate.isDecided(first->ticket) ? first : nullptr;
    }

    Mailbox mailbox;
    Gate gate;
    /// The tasks that wait for a write: those that gave up the turn, and the others.
    List<WriteWait> writers;
    List<WriteWait> waiters;
    /// Writers that hold messages back.
    std::uint32_t holds = 0;
    /// The length of `writers`.
    std::uint32_t yielded = 0;
    /// This incarnation's that are unanswered.
    std::uint32_t responders = 0;
  };

  Desk& desk() { return desk_ != nullptr ? *desk_ : openDesk(); }
  Desk& openDesk();
  bool mayGiveDeskBack() const;

  void run() final;
  void takeMessage(Desk& busy);
  void takeDelivery(TrackedEnvelope& tracked);
  Handling& begin(Handling::Role role);
  /// Decodes the request's body and gives its handler, or else ends the handling and gives null.
  const Handler* decode(Handling& handling);
  void endTask(Handling& handling);
  void dispose(Handling& handling);
  void failTask(Handling& handling, const std::exception_ptr& exception);
  Extras& extras();

  void live();
  Task<Result<void>> startUp();
  void lifeTaskEnded(Handling& handling, const Answer& answer);
  void windDown(Phase phase);
  void timeUp();
  void destroyTasks(bool backgroundOnly);
  void endIncarnation();
  void afterStop();
  void afterFault();
  void giveUp(Error error);
  void tellJoiners(const Error* error);
  void leave(const Error& forQueued);

  Shard& shard_;
  std::shared_ptr<const Kind> kind_;
  TargetPtr target_;
  std::unique_ptr<ActorBase> actor_;
  std::unique_ptr<Desk> desk_;
  /// The last ticket of the desk that was given back.
  std::uint64_t tickets_ = 0;
  List<Handling, Handling> handlings_;
  Handling* turn_ = nullptr;
  /// What most actors never need.
  std::unique_ptr<Extras> extras_;
  /// Handlings whose task has not ended.
  std::uint32_t running_ = 0;
  Phase phase_ = Phase::New;
  bool stopping_ = false;
  bool closing_ = false;
  /// Its stop is no end: it stays spawned.
  bool moving_ = false;
};

}  // namespace perdure::detail
