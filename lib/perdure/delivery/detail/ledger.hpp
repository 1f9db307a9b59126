#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/result.hpp"
#include "perdure/delivery/detail/inbox.hpp"
#include "perdure/delivery/detail/key_records.hpp"
#include "perdure/delivery/detail/ledger_log.hpp"
#include "perdure/delivery/detail/outbox.hpp"
#include "perdure/delivery/detail/timer_table.hpp"

namespace perdure::detail {

/// All that the library stores for one actor beside its events, and the records that restore it.
/// To load one: construct it with the stream's trim point, `replay` each record, call `replayed`.
class Ledger {
 public:
  explicit Ledger(std::uint64_t trimmed) : log(trimmed) {}

  /// Corrupt if the record is malformed or of an unknown kind.
  Result<void> replay(std::string_view record);
  void replayed() { outbox.replayed(log.last()); }

  /// These four write the records that end entries. The caller changes the state.
  void writeSettled(std::span<const std::uint64_t> sequences, std::string& frames);
  void writeReleased(const RawId& upTo, std::string& frames);
  void writeTokenReleased(const LaneToken& token, std::string& frames);
  void writeUnscheduled(std::string_view key, std::string& frames);
  /// A record that changes nothing, for a write that needs one.
  void writeNothing(std::string& frames);

  /// To end each write with. Returns the number up to which the stream can be trimmed.
  std::uint64_t compact(std::string& frames);
  /// The actor's entry in the wake index.
  Timestamp wake() const;
  /// The fingerprints of the messages in the outbox and the timer table.
  std::vector<std::uint64_t> types() const;

  LedgerLog log;
  Outbox outbox;
  Inbox inbox;
  TimerTable timers;
  /// Null unless it has idempotency keys.
  std::unique_ptr<KeyDirectory> keys;
  /// When to load the actor if all that it has left to send are releases.
  Timestamp releasesDue{};

 private:
  bool replayDeliver(LedgerTag tag, LedgerReader& reader);
  bool replayToken(LedgerTag tag, LedgerReader& reader);
  bool replayKeys(LedgerTag tag, LedgerReader& reader);
  /// Ends a write, given the trim point that the facts allow. Returns the one that the keys do too.
  std::uint64_t keepKeys(std::uint64_t trim, std::string& frames);
  bool replaySettle(LedgerReader& reader);
  bool replaySchedule(LedgerReader& reader);
  bool replayInbox(LedgerTag tag, LedgerReader& reader);
};

}  // namespace perdure::detail
