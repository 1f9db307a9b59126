// Decides whether batches may go into the log.
//
// What the log has acknowledged, the store must take. So the sequencer passes only a batch of which
// the store is certain to accept every write. It refuses nothing itself: any other batch goes
// straight to the store, which alone has the rules and the words for a refusal.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/shared_blocks.hpp"
#include "perdure/journal/embedded/log/window.hpp"

namespace perdure::detail::wal {

/// For one thread at a time.
class Sequencer {
 public:
  enum class Verdict : std::uint8_t {
    Follows,
    /// The store has to decide.
    InDoubt,
    /// Only reading the store would tell.
    Unread,
  };

  Sequencer(blocks::SharedBlocks& shared, std::uint64_t epoch) : shared_(shared), epoch_(epoch) {}

  /// Adds the writes of `batch` to `window`, as tentative ones, while it holds `windowMutex`. False
  /// if one of them is malformed, or does not follow its actor's last one there.
  bool add(const WriteBatch& batch, Window& window, std::mutex& windowMutex);

  /// Whether the actors that are new in `window` go on from where `previous` leaves them, if that
  /// is not applied yet, or else the store. Unless `mayBlock`, it looks only at heads in memory.
  Verdict checkNewActors(const Window& window, const Window* previous, bool mayBlock);

 private:
  Verdict checkInMemory();
  Verdict checkInStore();

  blocks::SharedBlocks& shared_;
  std::uint64_t epoch_;
  std::vector<LoggedWrite> writes_;
  std::vector<std::uint64_t> hashes_;
  /// The actors that only the store can vouch for, and where their streams must end there.
  std::vector<std::string_view> keys_;
  std::vector<PerStream<std::uint64_t>> expected_;
};

}  // namespace perdure::detail::wal
