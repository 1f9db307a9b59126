// What has lately gone wrong with the actors of one shard, for an operator to see.
//
// A cell cannot keep this itself. An entity that has failed is unloaded after a while, and its own
// work or the next message loads it again, only to fail as before. And finding the few cells that
// are in trouble would mean looking at them all.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "perdure/actor/detail/target.hpp"
#include "perdure/delivery/delivery_id.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

class FaultLog {
 public:
  /// A durable timer or a rejected delivery whose handler has ended the incarnation, and with it
  /// the ledger that would have told of the failure.
  struct Culprit {
    RawId id;
    bool isTimer = false;
    /// The timer's key, or the bytes of the delivery's destination.
    std::string place;
    Timestamp since;
    std::string messageName;
    std::string reason;
  };

  /// One actor's faults since it last ran well for a while.
  class Streak final : Timer {
   public:
    Streak(FaultLog& log, const Target& actor);

    /// The actor's, as in Target.
    const std::string key;
    const std::uint64_t hash;
    const Timestamp since;
    std::uint64_t faults = 0;
    /// These three are of the last fault. No two faults of a shard have one number.
    std::uint64_t number = 0;
    std::string reason;
    std::optional<Culprit> culprit;
    std::optional<Timestamp> nextStart;
    /// Each holds until the actor has started again.
    bool isDown = true;
    bool hasFailed = false;

   private:
    friend class FaultLog;
    void expired() override { log_.streaks_.erase(log_.streaks_.find(key)); }

    FaultLog& log_;
  };
  using Streaks = std::map<std::string, Streak, std::less<>>;

  explicit FaultLog(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// By the bytes of their actors' keys.
  const Streaks& streaks() const { return streaks_; }
  Streak* find(const Target& actor) { return streaks_.empty() ? nullptr : lookUp(actor); }
  std::uint64_t lastNumber() const { return lastNumber_; }

  void add(const Target& actor, const Error& error);
  void startsAfter(const Target& actor, Duration pause);
  void gaveUp(const Target& actor, const Error& error);
  /// The streak ends unless there is another fault within `probation`.
  void started(const Target& actor, Duration probation);
  void unloaded(const Target& actor);
  void forget(const Target& actor);
  /// That timer or delivery is dropped. If it was the culprit, the streak ends.
  void dropped(const Target& actor, const RawId& id);

 private:
  Streak* lookUp(const Target& actor);

  Scheduler& scheduler_;
  Streaks streaks_;
  std::uint64_t lastNumber_ = 0;
};

}  // namespace perdure::detail
