#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "perdure/delivery/detail/ledger_log.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"

namespace perdure::detail {

/// Why the handler of a durable timer last failed.
struct TimerFailure {
  std::string reason;
  Timestamp nextTry;
  /// Ends the pause before that try. Null once it has.
  Timer* pause = nullptr;
};

/// A durable timer.
struct DurableTimer final : LedgerEntry {
  void write(std::string& frames) const override;

  std::string_view key;
  RawId id;
  Timestamp due;
  std::uint64_t type = 0;
  std::string payload;
  /// How often its handler has failed in this incarnation.
  std::uint32_t failures = 0;
  /// Its handler keeps it pending with a Responder, as a run does for as long as it has work.
  bool parked = false;
  std::unique_ptr<TimerFailure> lastFailure;
};

/// One actor's durable timers. Each is waiting, or taken: in the mailbox, being handled, or
/// pausing after a failure.
class TimerTable {
 public:
  using ByKey = std::map<std::string, DurableTimer, std::less<>>;

  const ByKey& all() const { return byKey_; }
  DurableTimer* find(std::string_view key);

  /// Replaces the one with that key.
  DurableTimer& set(std::string_view key, const RawId& id, Timestamp due, std::uint64_t type,
                    std::string_view payload);
  void remove(std::string_view key);
  void clear() { *this = {}; }

  /// The earliest due time of all, or Timestamp::max().
  Timestamp earliest() const {
    return byDue_.empty() ? Timestamp::max() : byDue_.begin()->first.first;
  }
  /// When one of those waiting can next be taken, or Timestamp::max().
  Timestamp nextToTake() const {
    return waiting_.empty() ? Timestamp::max() : waiting_.begin()->first.first;
  }
  /// Whether any is taken and not parked.
  bool anyUnderWay() const { return waiting_.size() + parked_ != byDue_.size(); }
  void setParked(DurableTimer& taken, bool parked) {
    parked_ -= taken.parked ? 1 : 0;
    parked_ += parked ? 1 : 0;
    taken.parked = parked;
  }
  /// Calls `visit` with each, the earliest first, for as long as that gives true.
  template <class Visit>
  void forEachByDue(Visit visit) const {
    for (const auto& [due, each] : byDue_) {
      if (!visit(*each)) return;
    }
  }
  DurableTimer* take(Timestamp now);
  void putBack(DurableTimer& taken);

 private:
  using ByTime = std::map<std::pair<Timestamp, std::uint64_t>, DurableTimer*>;

  ByKey byKey_;
  ByTime byDue_;
  ByTime waiting_;
  std::size_t parked_ = 0;
};

}  // namespace perdure::detail
