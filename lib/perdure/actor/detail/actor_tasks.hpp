#pragma once

#include <cstdint>

#include "perdure/actor/detail/handling.hpp"

namespace perdure::detail {

/// The tasks of one incarnation of an actor, and which of them has its turn (P3).
///
/// A Handling is listed here for longer than its task runs, if a Responder or a child task still
/// refers to it. Destroying it takes it off the list.
class ActorTasks {
 public:
  bool empty() const { return all_.empty(); }
  bool anyRunning() const { return running_ != 0; }
  const Handling* oldest() const { return all_.front(); }
  /// `visit` must not end a task.
  template <class Visit>
  void forEachRunning(Visit visit) const {
    for (Handling* each = all_.front(); each != nullptr; each = all_.after(*each)) {
      if (each->running()) visit(*each);
    }
  }

  void add(Handling& handling) {
    all_.pushBack(handling);
    ++running_;
  }
  void oneEnded() {
    invariant(running_ != 0, "a task ends once");
    --running_;
  }
  /// For the end of the incarnation. Null once the list is empty.
  Handling* takeLeftover() {
    invariant(running_ == 0 && turn_ == nullptr, "no task outlives its actor's incarnation");
    return all_.popFront();
  }

  bool isTurnFree() const { return turn_ == nullptr; }
  bool hasTurn(const Handling& handling) const { return turn_ == &handling; }
  void giveTurn(Handling& handling) {
    invariant(turn_ == nullptr, "one handler has an actor's turn at a time");
    turn_ = &handling;
  }
  void takeTurnFrom(const Handling& handling) {
    if (turn_ == &handling) turn_ = nullptr;
  }

 private:
  List<Handling, Handling> all_;
  Handling* turn_ = nullptr;
  std::uint32_t running_ = 0;
};

}  // namespace perdure::detail
