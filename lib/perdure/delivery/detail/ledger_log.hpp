// The records of the ledger stream, and which of them are still needed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/time.hpp"
#include "perdure/delivery/delivery_id.hpp"
#include "perdure/runtime/detail/list.hpp"

namespace perdure::detail {

/// The first byte of a record. docs/ledger-format.md has the rest.
enum class LedgerTag : std::uint8_t {
  /// Only a salvage writes this, in the place of a damaged record.
  Lost = 0,
  Deliver = 1,
  Settle = 2,
  Receipt = 3,
  Rejection = 4,
  Release = 5,
  Schedule = 6,
  Unschedule = 7,
  DeliverWithStanding = 8,
  TokenDrawn = 9,
  TokenReleased = 10,
  PartlyDone = 11,
  Key = 12,
  KeyPage = 13,
  KeyFilter = 14,
  KeyDirectory = 15,
};

/// Appends one framed record, which is complete once the writer is destroyed.
class LedgerWriter {
 public:
  LedgerWriter(std::string& frames, LedgerTag tag);
  LedgerWriter(const LedgerWriter&) = delete;
  LedgerWriter& operator=(const LedgerWriter&) = delete;
  ~LedgerWriter();

  LedgerWriter& varint(std::uint64_t value);
  LedgerWriter& fixed(std::uint64_t value);
  LedgerWriter& id(const RawId& value);
  LedgerWriter& time(Timestamp value) { return fixed(value.time_since_epoch().count()); }
  LedgerWriter& bytes(std::string_view value) { return varint(value.size()).rest(value); }
  LedgerWriter& rest(std::string_view value);

 private:
  /// Fields gather here, since appending each to `frames_` costs far more than its bytes. A record
  /// of `deliver` fits.
  static constexpr std::size_t stagingSize = 256;

  /// Makes room for `size` bytes in `staged_`, and gives their place.
  char* room(std::size_t size);
  void flush();

  std::string& frames_;
  std::size_t start_;
  std::size_t used_;
  std::array<char, stagingSize> staged_;
};

/// Gives zeros once the record has run out; check `ok` before using what was read.
class LedgerReader {
 public:
  explicit LedgerReader(std::string_view record) : rest_(record) {}

  std::uint64_t varint();
  std::uint64_t fixed();
  RawId id();
  Timestamp time() { return Timestamp(Timestamp::duration(fixed())); }
  std::string_view bytes() { return take(varint()); }
  std::string_view rest() { return take(rest_.size()); }
  bool ok() const { return ok_; }
  bool atEnd() const { return rest_.empty(); }

 private:
  std::string_view take(std::uint64_t size);

  std::string_view rest_;
  bool ok_ = true;
};

/// A piece of state that one record restores. Destroying it makes that record garbage.
class LedgerEntry : public ListHook<LedgerEntry> {
 public:
  virtual ~LedgerEntry() = default;
  virtual void write(std::string& frames) const = 0;
  bool isStored() const { return ListHook<LedgerEntry>::linked(); }

 private:
  friend class LedgerLog;
  std::uint64_t position_ = 0;
};

/// Keeps the entries in the order of their records, so that all before the oldest can be trimmed.
/// An entry that holds back too much garbage is written again, which keeps the stream within a
/// constant factor of the state at a constant cost per record.
class LedgerLog {
 public:
  /// `last` is the number of the record before the first to be replayed or written.
  explicit LedgerLog(std::uint64_t last) : last_(last) {}

  std::uint64_t last() const { return last_; }
  /// Counts a record that was read or written.
  void advance() { ++last_; }
  /// The records up to this one need no replay.
  void skipTo(std::uint64_t record) { last_ = record; }
  /// A record that is no entry's has this size. It pays for rewrites like any other.
  void credit(std::size_t bytes) { freshBytes_ += bytes; }
  /// The last record is now the one that restores `entry`.
  void pin(LedgerEntry& entry) {
    entry.position_ = last_;
    entries_.pushBack(entry);
  }
  void write(LedgerEntry& entry, std::string& frames) { freshBytes_ += append(entry, frames); }

  /// Writes every entry again, so that the next `compact` trims all the records so far.
  void rewriteAll(std::string& frames);
  /// Rewrites a bounded amount of old entries, and returns the number up to which to trim.
  std::uint64_t compact(std::size_t liveEntries, std::string& frames);

 private:
  /// Returns the size of the record.
  std::size_t append(LedgerEntry& entry, std::string& frames) {
    const std::size_t before = frames.size();
    entry.write(frames);
    advance();
    pin(entry);
    return frames.size() - before;
  }

  List<LedgerEntry, LedgerEntry> entries_;
  std::uint64_t last_;
  /// Written since the last `compact`.
  std::size_t freshBytes_ = 0;
  /// Rewritten, and not yet paid for by fresh bytes. It keeps large entries from being copied
  /// often.
  std::size_t debt_ = 0;
};

}  // namespace perdure::detail
