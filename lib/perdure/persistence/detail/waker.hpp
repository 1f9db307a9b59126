#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"
#include "perdure/runtime/detail/wait_list.hpp"

namespace perdure::detail {

class DurableShard;

/// Loads the entities of one kind that have unsettled deliveries or a timer due, by walking the
/// journal's wake index. A loaded entity looks after itself, and reports back when it is unloaded.
class Waker final : Fiber, Timer {
 public:
  Waker(DurableShard& shard, std::string kind);

  /// An entity that is not loaded has to be by then.
  void wakeAt(Timestamp due);
  /// Reads the index from its start again.
  void rescan();
  /// Whether, since its start or the last `rescan`, it has woken all that have unsettled
  /// deliveries.
  bool hasWokenSenders() const { return scan_ == Scan::Done; }

 private:
  enum class Scan : std::uint8_t { Wanted, UnderWay, Done };

  void finished() override {}
  void expired() override { changed_.wakeAll(); }
  Task<void> walk();
  /// Returns when to go on.
  Task<Result<Timestamp>> wakePage();
  Timestamp now() const;

  DurableShard& shard_;
  const std::string kind_;
  /// The last entry that was woken.
  std::optional<WakeEntry> cursor_;
  /// The earliest of `wakeAt` since the index was last read.
  Timestamp requested_ = never;
  Scan scan_ = Scan::Wanted;
  WaitList changed_;
  Task<void> task_;
};

}  // namespace perdure::detail
