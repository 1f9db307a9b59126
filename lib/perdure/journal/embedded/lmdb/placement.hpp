// Notices that an open file is no longer the one at its path. The kernel goes on accepting and
// syncing writes to such a file, but whoever opens the path next will not find them.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "perdure/journal/embedded/lmdb/files.hpp"

namespace perdure::detail::lmdb {

/// Of a file that never shrinks.
class Placement {
 public:
  /// `file` must outlive this. Being open, it keeps its inode's number from being used again.
  Placement(const File& file, const std::filesystem::path& path);

  /// Throws a Fatal StoreFailure if the path leads nowhere or to another file, or if the file is
  /// shorter than it was. From any thread; one system call.
  void check() const;
  const std::string& path() const { return path_; }

 private:
  const File& file_;
  /// Absolute, since the working directory may change.
  std::string path_;
  std::pair<std::uint64_t, std::uint64_t> deviceAndInode_;
  mutable std::atomic<std::uint64_t> sizeSeen_;
};

/// `what` completes "data.mdb was ...".
[[noreturn]] void throwDisplaced(std::string_view what);

}  // namespace perdure::detail::lmdb
