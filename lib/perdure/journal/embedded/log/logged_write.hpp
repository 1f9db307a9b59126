// One atomic write, as it stands in the body of a frame.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/journal/detail/write_batch.hpp"
#include "perdure/journal/embedded/blocks/bytes.hpp"

namespace perdure::detail::wal {

/// Its fields mean what those of AtomicWrite do.
struct LoggedWrite {
  std::string_view key;
  Timestamp time;
  PerStream<std::uint64_t> expected;
  PerStream<std::uint64_t> count;
  PerStream<std::string_view> frames;
  std::string_view operations;
  std::uint64_t trimLedger = 0;
  std::optional<Timestamp> wake;
  bool tagged = false;

  PerStream<std::uint64_t> last() const {
    return {expected.events + count.events, expected.ledger + count.ledger};
  }
};

LoggedWrite toLoggedWrite(const WriteBatch& batch, const AtomicWrite& write);

/// Whether the store would accept `write` if it followed its actor's head and there were room.
/// Sets `write.tagged` from its events.
bool checkAlone(LoggedWrite& write);

/// No encoded write is larger than its key, records and operations by more than this.
inline constexpr std::size_t longestWriteFields = 1 + 8 + 11 * std::size_t{10};

void addLoggedWrite(std::string& body, const LoggedWrite& write);
/// Throws Corrupt if `body` ends first.
LoggedWrite takeLoggedWrite(blocks::FieldReader& body);

}  // namespace perdure::detail::wal
