#pragma once

#include <cstdint>

#pragma GCC visibility push(default)

namespace perdure {

/// Which users of the machine may open the files of a journal.
enum class JournalAccess : std::uint8_t {
  /// The owner alone. Files that are open to others are closed to them when the journal is opened.
  Private,
  /// The umask decides for new files and directories, and existing ones keep their modes.
  Shared,
};

}  // namespace perdure

#pragma GCC visibility pop
