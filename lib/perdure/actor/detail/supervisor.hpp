// Starts, stops and restarts the actor of one cell.
//
// The problem: an incarnation cannot simply be destroyed when it faults or is told to stop. Its
// tasks refer to the user's object, and one of its writes may still land, so that an incarnation
// which recovered at once would miss that write.
//
// The method: a fault or a stop only moves the cell to a later phase of its Lifecycle and cancels
// its background tasks. Each time the cell is run after that, `step` looks whether the phase's wait
// is over and makes the next move. Tasks that outstay their grace are destroyed.
#pragma once

#include "perdure/actor/detail/cell.hpp"

namespace perdure::detail {

/// Its state lies in the cell, which saves every actor a pointer; so make one for each call.
class Supervisor {
 public:
  explicit Supervisor(Cell& cell) : cell_(cell), life_(cell.lifecycle_) {}

  /// From the top of the cell's job, in any phase but Running. May destroy the cell.
  void step();
  /// A task that is not a handler has ended.
  void taskEnded(Handling& handling, const Answer& answer);
  void timerExpired();

  /// Ends the incarnation. A spawned actor is then gone; an entity starts again on demand.
  void stop();
  /// Ends the incarnation, to restart it. Only its first fault counts.
  void fault(Error error, Blame blame);
  /// Begins a new incarnation as soon as can be, also for an entity that has failed.
  void restart();
  /// Stops once the mailbox is empty. Nothing more may arrive.
  void close();
  /// Closes so that the actor can start on another node, and gives back what it has not handled.
  void dismiss(List<Envelope>& unhandled);
  /// Ends the incarnation at once, as a crash does. The cell is then fit only to be destroyed.
  void abort(const Error& why);

 private:
  using Phase = Lifecycle::Phase;
  enum class Doomed : bool { BackgroundTasks, AllTasks };

  static Task<Result<void>> startUp(Cell& cell);
  void windDown(Phase phase);
  void destroyTasks(Doomed which);
  void endIncarnation();
  void afterStop();
  void afterFault();
  void giveUp(Error error);
  void tellJoiners(const Error* error);
  /// Destroys the cell, and refuses what is in its mailbox.
  void removeCell(const Error& forQueued);

  Cell& cell_;
  Lifecycle& life_;
};

}  // namespace perdure::detail
