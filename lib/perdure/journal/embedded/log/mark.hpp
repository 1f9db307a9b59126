// The entry by which a store says that it has a commit log, and how much of that it includes.
#pragma once

#include <cstdint>
#include <optional>

#include "perdure/journal/embedded/blocks/tables.hpp"

namespace perdure::detail::wal {

/// A store without one is whole by itself, whatever files lie beside it.
struct LogMark {
  /// Random, and the seed of the log's checksums. Frames of any other log fail them.
  std::uint64_t salt = 0;
  /// The first window that the store does not include, and the number of its first frame.
  std::uint64_t window = 0;
  std::uint64_t frame = 0;
  /// Raised by each commit that changes what a reader sees. A reader that finds the same mark
  /// before and after it reads the log knows that the frames follow on from its transaction.
  std::uint64_t serial = 0;
  /// If the store has some of `window`, the first frame after that; otherwise 0.
  std::uint64_t partlyBefore = 0;

  bool operator==(const LogMark&) const = default;
};

std::optional<LogMark> findLogMark(ReadTransaction& view);
void putLogMark(blocks::Editor& editor, const LogMark& mark);
void eraseLogMark(blocks::Editor& editor);

}  // namespace perdure::detail::wal
