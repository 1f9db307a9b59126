// A cell is what the library keeps for one loaded actor. It lasts through restarts, each of which
// begins a new *incarnation* of the user's object, so that no queued message is lost to one.
//
// Cell itself takes a message from the mailbox to its handler, and the answer to the gate. Its
// other jobs have types of their own:
//
//   ActorTasks   the running tasks, and which has the turn
//   CellQueues   the Mailbox, the output Gate, and the tasks that wait for a write
//   Lifecycle    the phase that it is in
//   Supervisor   starts, stops and restarts it, by a RestartPolicy
//
// A cell is a Job. Whatever may let it go on calls `advance`, which schedules it, and `run` then
// does one thing. Nothing starts a handler directly, because the caller is often another actor's
// handler, or this one's. For the same reason a cell is destroyed only from the top of a job.
//
// The entry points of a message's path are `flatten`ed, and what is rare on it is `noinline`.
// `ping-pong` measures that path.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "perdure/actor/detail/actor_tasks.hpp"
#include "perdure/actor/detail/cell_queues.hpp"
#include "perdure/actor/detail/lifecycle.hpp"
#include "perdure/actor/detail/restart_policy.hpp"

namespace perdure::detail {

#pragma GCC visibility push(default)
class ActorBase;
#pragma GCC visibility pop
class Inbox;
class Shard;
#pragma GCC visibility push(default)
struct Handler;
struct Kind;
#pragma GCC visibility pop

/// Used only on its shard's scheduler. DurableCell overrides the virtual functions.
class Cell : public Job, public Pooled {
 public:
  Cell(Shard& shard, std::shared_ptr<const Kind> kind, TargetPtr target);
  ~Cell() override;

  std::uint64_t hash() const { return target_->hash(); }
  const TargetPtr& target() const { return target_; }
  /// For errors and the log.
  std::string name() const { return toString(target_->key()); }
  const Kind& kind() const { return *kind_; }
  Shard& shard() const { return shard_; }
  Gate& gate() { return queues().gate; }
  const Lifecycle& lifecycle() const { return lifecycle_; }
  bool isEntity() const { return !target_->key().kind().empty(); }
  bool hasActor() const { return actor_ != nullptr; }
  std::size_t queuedMessages() const {
    return queues_.ifAny() != nullptr ? queues_.ifAny()->mailbox.size() : 0;
  }
  /// The Handling of the running task, if that task is this actor's.
  Handling* ownHandling() const {
    Handling* handling = Handling::current();
    return handling != nullptr && handling->cell == this ? handling : nullptr;
  }

  void arrive(Envelope& envelope);
  /// Queues a note of this incarnation to itself, or destroys it if the cell is closing.
  void addNote(Envelope& note);
  /// Something has changed that may let the cell go on.
  void advance();

  /// Starts a task that does not take the turn.
  void startTask(Handling::Role role, Task<Result<void>> task);
  void startTimer(std::string_view key, Duration delay, BodyPtr message);
  void cancelTimer(std::string_view key);

  /// For Handling.
  void finished(Handling& handling, Answer&& answer, const std::exception_ptr& exception);
  void respond(Handling& handling, Answer&& answer);
  /// The first write that may have been for this handling's message, or 0.
  std::uint64_t firstWriteOf(const Handling& handling);

  /// Waits, keeping the turn, until the writes so far are durable. Throws if one fails.
  virtual Task<void> awaitWrites() { co_return; }

  /// For Responder.
  void responderTaken(const Envelope& request) {
    ++queues().responders;
    if (request.type == Envelope::Type::DurableTimer) parkTimer(request);
  }
  void responderUsed() {
    invariant(hasOpenResponder(), "a Responder answers once");
    --queues().responders;
  }
  bool hasOpenResponder() { return queues().responders != 0; }
  /// `task` is about to give `answer` for `handling`, so what it has written may have been for
  /// that.
  virtual void attributeWrites(Handling& /*task*/, Handling& /*handling*/, const Answer&) {}

  Cell* nextInBucket = nullptr;

 protected:
  ActorBase& actor() const { return *actor_; }
  CellQueues& queues() { return queues_.get(shard_); }
  const ActorTasks& tasks() const { return tasks_; }
  /// Running, with no message, task, timer or output.
  bool isIdle() const;

  /// Takes the turn from `wait.handling` until its write is decided.
  void yieldTurn(WriteWait& wait);
  /// The gate has decided some writes.
  void wakeWaiters();
  /// Gives the turn to a new handling of `request`, which the caller starts.
  Handling& beginMessage(Envelope& request, const RawId& delivery = {});
  /// Finds the handler of a message and runs it.
  void handle(Envelope& envelope, const RawId& delivery = {});
  void construct();

  /// Makes the user's object, ready for `onStart`.
  virtual Task<Result<void>> load();
  /// After `load`, and before any of the user's tasks.
  virtual void loaded() {}
  virtual Inbox& inbox();
  /// Deals with an envelope that has left the mailbox and is not plain.
  virtual void take(Envelope& envelope);
  /// Sets the verdict of such an envelope once it has its answer, and records that it is consumed.
  virtual void conclude(Handling& handling, Envelope& request);
  /// Takes a Release that has left the mailbox. False, leaving it, if Inbox cannot take it yet.
  virtual bool release(TrackedEnvelope& release);
  /// Whether a Responder's answer has to wait for the end of its handler, which is running.
  virtual bool defersAnswer(const Handling&, const Answer&) const { return false; }
  /// False if it has arranged to be run again once messages may be taken.
  virtual bool mayTakeMessage() { return true; }
  /// The handler of that durable timer will answer through a Responder.
  virtual void parkTimer(const Envelope& /*note*/) {}
  virtual void becameIdle() {}
  /// No task runs any more. False, until an `advance`, while a write may still land.
  virtual bool finishWrites() { return true; }
  /// The incarnation has ended.
  virtual void discard() {}

 private:
  friend class Supervisor;
  friend struct CellPrefetch;
  struct Extras;

  void run() final;
  bool mayFreeQueues() const;
  void takeMessage(CellQueues& queues);
  void takeDelivery(TrackedEnvelope& delivery);
  Handling& begin(Handling::Role role);
  /// Decodes the request's body and gives its handler, or else ends the handling and gives null.
  const Handler* decode(Handling& handling);
  void answer(Handling& handling, Answer&& answer);
  /// `finished`, for a task that is not a message's handler.
  void otherTaskFinished(Handling& handling, Answer&& answer, const std::exception_ptr& exception);
  void failTask(Handling& handling, const std::exception_ptr& exception);
  void endTask(Handling& handling);
  void dispose(Handling& handling);
  Extras& extras();
  void lifeTimerExpired();

  Shard& shard_;
  std::shared_ptr<const Kind> kind_;
  TargetPtr target_;
  std::unique_ptr<ActorBase> actor_;
  LazyQueues queues_;
  std::unique_ptr<Extras> extras_;
  /// `lifecycle_` lies in its padding, which keeps a cell to two cache lines.
  [[no_unique_address]] ActorTasks tasks_;
  Lifecycle lifecycle_;
};

}  // namespace perdure::detail
