// The limits and the tuning of the embedded journal.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "perdure/core/time.hpp"
#include "perdure/journal/journal_access.hpp"

namespace perdure::detail {

/// None of these is stored, so each may change from one opening to the next.
struct BlockJournalOptions {
  /// The soft size limit: from here on `checkRoom` says Full.
  std::uint64_t maxBytes = std::uint64_t{16} << 30;
  /// Room above `maxBytes`. Ordinary writes in flight may use half of it, writes that drain and
  /// snapshots all of it. Unless set, an eighth of `maxBytes` and at least 4 MiB.
  std::optional<std::uint64_t> reserveBytes = std::nullopt;
  /// The default fills eight LMDB pages. A larger record gets a block to itself. Larger blocks take
  /// fewer keys to write (`persist-async`), but more copying to sweep (`churn`).
  std::size_t blockSize = (std::size_t{32} << 10) - 16;
  /// A checkpoint begins after this many bytes of blocks, or once this many heads are in memory.
  /// The two bound the journal's memory and the time that opening takes. Lower values store the
  /// same heads more often (`persist-many`, `scale`).
  std::uint64_t checkpointBytes = std::uint64_t{64} << 20;
  std::size_t checkpointHeads = std::size_t{128} << 10;
  /// Roughly how much background work one commit takes on, if its writes call for no more. More
  /// finishes it sooner, and delays the writes in each of those commits (`churn`).
  std::size_t sliceBytes = std::size_t{256} << 10;
  /// Whether the space of deleted records is used again.
  bool reclaim = true;
  /// Less dead space than this is left alone, unless the store is full.
  std::uint64_t reclaimSlack = std::uint64_t{4} << 20;
  /// A window of the commit log is applied once it holds this much, or a sixteenth of `maxBytes`,
  /// or is `logApplyDelay` old. Larger windows put more of an actor's events side by side
  /// (`replay/interleaved`), and take more memory. With 0 there is no log.
  std::uint64_t logWindowBytes = std::uint64_t{16} << 20;
  Duration logApplyDelay = std::chrono::milliseconds(500);
  /// An idle log is sealed after once or twice this time. Until then, damage to its last frame
  /// would pass for a torn write.
  Duration logSealDelay = std::chrono::milliseconds(10);
  /// Only one scheduler uses the journal, and is destroyed before it. That scheduler then writes
  /// small frames itself. With several, one that is busy would hold up the others' writes.
  bool oneScheduler = false;
  /// Changes nothing and takes no lock, so it works beside a writer in another process.
  bool readOnly = false;
  /// With `readOnly`: it creates no file, and never keeps a writer out. Where it has no slot in
  /// LMDB's table of readers, its reads fail instead once a writer has come.
  bool yieldsToWriters = false;
  unsigned readerThreads = 2;
  /// For the journal's own files, and for those of its backups.
  JournalAccess access = JournalAccess::Private;

  std::uint64_t reserve() const;
  /// The limit and the reserve together.
  std::uint64_t capacity() const;
};

}  // namespace perdure::detail
