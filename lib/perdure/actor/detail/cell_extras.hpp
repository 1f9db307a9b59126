// The parts of a cell that are allocated when first needed.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/detail/cell.hpp"
#include "perdure/delivery/detail/inbox.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"

namespace perdure::detail {

/// An actor's timer, which becomes the envelope of its own message. So destroying it cancels it,
/// even in the mailbox.
class Cell::ActorTimer final : public Envelope, public Timer {
 public:
  using ByKey = std::map<std::string, ActorTimer*, std::less<>>;

  ActorTimer(Cell& cell, ByKey& all, std::string_view key, BodyPtr message)
      : Envelope(Type::Timer, cell.target(), std::move(message)),
        cell_(cell),
        all_(&all),
        place_(all.emplace(key, this).first) {}
  ~ActorTimer() override { forget(); }

  /// It can no longer be cancelled.
  void forget() {
    if (all_ != nullptr) std::exchange(all_, nullptr)->erase(place_);
  }

 private:
  void expired() override { cell_.remind(*this); }

  Cell& cell_;
  ByKey* all_;
  ByKey::iterator place_;
};

struct Cell::Extras {
  explicit Extras(Cell& cell) : lifeTimer(cell) {}

  ActorTimer::ByKey timers;
  /// A plain actor's.
  std::unique_ptr<Inbox> inbox;
  List<Envelope> joiners;
  /// The constructor's background tasks, until the actor is whole and has recovered.
  std::vector<Task<Result<void>>> earlyTasks;

  /// The grace for tasks that are told to end, the pause before a restart, or how long an entity
  /// stays failed.
  MemberTimer<Cell, &Cell::timeUp> lifeTimer;
  std::optional<Error> fault;
  Blame blame = Blame::Actor;
  /// In a row: all of them, and those that count towards the limit.
  unsigned restarts = 0;
  unsigned blamedRestarts = 0;
  Duration restartedAt{};
};

}  // namespace perdure::detail
