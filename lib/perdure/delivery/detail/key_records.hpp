// The ledger records of idempotency keys. docs/ledger-format.md has their bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/schema.hpp"
#include "perdure/core/result.hpp"
#include "perdure/delivery/detail/ledger_log.hpp"

namespace perdure::detail {

/// Enough of a message to tell it from another.
struct MessagePrint {
  static MessagePrint of(const Schema& type, std::string_view bytes);

  /// The bytes of two versions of a type cannot be compared. A retry across a deploy must still get
  /// its answer, so there the name decides.
  bool matches(const MessagePrint& other) const {
    return name == other.name && (version != other.version || bytes == other.bytes);
  }

  std::uint32_t name = 0;
  std::uint32_t version = 0;
  std::uint64_t bytes = 0;
};

/// What became of the request with one key. A later record of that key replaces it.
struct KeyRecord {
  enum class Outcome : std::uint8_t {
    /// It has taken effect, and its handler had not answered yet.
    Consumed = 0,
    Done = 1,
    Reply = 2,
    Error = 3,
  };

  void write(std::string& frames) const;
  /// `reader` is past the tag.
  static std::optional<KeyRecord> read(LedgerReader& reader);

  Token key{};
  MessagePrint message;
  Outcome outcome = Outcome::Consumed;
  /// The fingerprint of the reply's type, or the ErrorCode.
  std::uint64_t type = 0;
  /// The reply, or the error's message.
  std::string_view payload{};
};

/// Where in the ledger an actor's keys are, and when they expire. It is all that a recovery reads
/// of them.
///
/// Keys are not facts of the LedgerLog. They are never written again, and only keep the stream from
/// being trimmed. So the directory also says from where the facts are to be replayed, and it is
/// repeated so that a recovery finds it at the end of the stream.
struct KeyDirectory {
  /// After each write, the newest directory is among this many last records. More makes a recovery
  /// read more, and fewer repeats the directory more often (`http/persist`).
  static constexpr std::uint64_t withinLast = 64;

  /// The keys from record `first` up to the next span are dropped together.
  struct Span {
    std::uint64_t first = 0;
    Timestamp expires;
  };

  void write(std::string& frames) const;
  /// `reader` is past the tag.
  static std::optional<KeyDirectory> read(LedgerReader& reader);

  /// No record before this one holds a key that counts. There is a span.
  std::uint64_t floor() const { return spans.front().first; }

  /// Oldest first. A directory without any says that there are no keys.
  std::vector<Span> spans;
  std::uint64_t replayAfter = 0;
  /// The first and the last key record that no segment covers; 0 if there is none.
  std::uint64_t firstOpen = 0;
  std::uint64_t lastKey = 0;
  /// The filter record of the newest segment, or 0.
  std::uint64_t lastFilter = 0;
  /// Its own newest record; 0 if it has changed since. Not stored.
  std::uint64_t position = 0;
};

}  // namespace perdure::detail
