// Room on the disk for a data file to grow into.
//
// LMDB never overwrites a page that is in use, so even a deletion needs free pages. A store that
// had filled its disk to the last block could be neither emptied nor opened. So the file's blocks
// are allocated ahead of its end, with a reserve that ordinary writes are not given. The file's
// size stays as LMDB made it, and what is allocated outlasts the process.
//
// Free pages within the file are room too, but a large value needs many side by side. So only half
// of them count, and none once a commit has found that they do not serve. Calling the store full
// then matters, since that is what starts a sweep and makes a queue compact itself.
#pragma once

#include <atomic>
#include <cstdint>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/embedded/lmdb/files.hpp"

namespace perdure::detail::lmdb {

/// For one thread at a time, but for `isFull`.
class DiskClaim {
 public:
  /// `data` is open for writing, and its offset is nobody else's.
  explicit DiskClaim(File data) : data_(std::move(data)) {}

  /// Before each commit: the bytes in use, and where the file's pages end.
  void noteExtent(std::uint64_t used, std::uint64_t end);
  /// That commit has met the end of the disk.
  void noteFailure();

  /// Whether the first `size` bytes of the file, and the whole reserve after them, are allocated.
  /// Where the file system cannot allocate ahead, whether it has that much free.
  bool guarantee(std::uint64_t size);
  /// As `KeyValueStore::claimCapacity`. Goes by the free space where it cannot allocate.
  DiskRoom claim(std::uint64_t used);
  /// As `KeyValueStore::isDiskFull`.
  bool isFull(std::uint64_t used) const;

 private:
  static constexpr std::uint64_t noCeiling = ~std::uint64_t{0};

  /// `used`, and the free pages that are not counted on.
  std::uint64_t footprint(std::uint64_t used) const;
  bool canHave(std::uint64_t end) const;
  /// Raises `granted_` to at least `end`, and by a whole step if the disk allows.
  bool grow(std::uint64_t end);
  bool growExactly(std::uint64_t end);

  File data_;
  /// The file has no hole before this offset.
  std::uint64_t allocated_ = 0;
  /// The same, unless allocating is not possible: then the disk had room up to here when asked.
  std::atomic<std::uint64_t> granted_ = 0;
  std::uint64_t used_ = 0;
  std::atomic<std::uint64_t> end_ = 0;
  /// The bytes in use when a commit failed. It holds until there are fewer, or the file can grow.
  std::atomic<std::uint64_t> ceiling_ = noCeiling;
};

}  // namespace perdure::detail::lmdb
