// Who may use a journal's directory at the same time. Everything here throws StoreFailure.
//
// A writer excludes other writers. It does not exclude readers, who keep it from reusing their
// pages through a slot in LMDB's table of readers. A reader that cannot write to that table has no
// such protection, so it and a writer exclude each other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "perdure/journal/embedded/lmdb/files.hpp"

namespace perdure::detail::lmdb {

/// Who has a directory, of a writer and a reader without a slot.
enum class Precedence : std::uint8_t {
  First,
  /// The reader holds its locks only while it opens, and fails once a writer has committed. A
  /// writer reuses no page of a transaction before its third commit, so only a read that lasts
  /// through the writer's whole start can meet other bytes. That suits no long pass over a store.
  Writer,
};

/// Locks on files, which also hold against others in this process. They end with this object or
/// with the process, whatever its children have inherited.
class FileLocks {
 public:
  enum class Mode : std::uint8_t { Shared, Exclusive };

  FileLocks();
  FileLocks(FileLocks&& other) noexcept;
  FileLocks& operator=(FileLocks&& other) noexcept;
  ~FileLocks();

  /// Opens a file as `File` does, and locks it. False if somebody else's lock is in the way.
  bool tryAdd(Mode mode, const std::filesystem::path& path, int flags, mode_t permissions = 0600);
  bool empty() const { return held_.empty(); }

 private:
  class Held;
  std::vector<std::unique_ptr<Held>> held_;
};

/// Refuses every other writer.
FileLocks lockForWriting(const std::filesystem::path& directory, JournalAccess access);
/// Adds a lock on the data file, which holds even if somebody removes the writer's file.
void lockDataFile(FileLocks& locks, const std::filesystem::path& directory);
/// For a reader without a slot. `cause` is the errno that keeps it from the table.
FileLocks lockOutWriters(const std::filesystem::path& directory, int cause);

/// These two open the data file, and exclude each other until it is closed. The second is for a
/// compaction, after which a reader of the old file would never see another write.
File openAsUser(const std::filesystem::path& directory);
File lockOutUsers(const std::filesystem::path& directory);

/// Creates LMDB's table of readers if need be, and allocates it: LMDB would map a sparse file, and
/// get SIGBUS on a full disk. Gives 0, or the errno that keeps this process from using the table.
/// Not while the process has it open, since closing a descriptor releases LMDB's locks.
int prepareReaderTable(const std::filesystem::path& directory, mode_t permissions);

}  // namespace perdure::detail::lmdb
