#include "perdure/journal/embedded/lmdb/disk_claim.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace perdure::detail::lmdb {
namespace {

/// Enough for a checkpoint, a few slices of a sweep, and the snapshot that lets an actor delete.
std::uint64_t diskReserveFor(std::uint64_t used) {
  return std::clamp(used / 8, std::uint64_t{1} << 20, std::uint64_t{256} << 20);
}

/// Larger steps take fewer calls (`persist-async`), and hold up a commit for longer on tmpfs.
std::uint64_t allocationStepAfter(std::uint64_t end) {
  return std::min(end / 4, std::uint64_t{16} << 20);
}

std::uint64_t allocatedBytes(const File& file) {
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) return 0;
  return static_cast<std::uint64_t>(status.st_blocks) * 512;
}

/// An allocation that fails may keep all that was left of the disk, so none is tried in vain.
bool couldReach(const File& file, std::uint64_t end) {
  rlimit fileSize{};
  if (::getrlimit(RLIMIT_FSIZE, &fileSize) == 0 && end > fileSize.rlim_cur) return false;
  struct statvfs disk{};
  if (::fstatvfs(file.descriptor(), &disk) != 0 || disk.f_blocks == 0) return true;
  const std::uint64_t freeBlocks = ::geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
  return end <= allocatedBytes(file) + freeBlocks * disk.f_frsize;
}

/// Gives 0 or an errno. LMDB leaves a hole where a commit took a page and freed it again. Only the
/// holes are passed on, since XFS wants free space for all of a range, even for what it has.
int allocateHoles(const File& file, std::uint64_t from, std::uint64_t to) {
  const auto end = static_cast<off_t>(to);
  for (auto at = static_cast<off_t>(from); at < end;) {
    const off_t hole = std::max(at, ::lseek(file.descriptor(), at, SEEK_HOLE));
    if (hole >= end) break;
    const off_t data = ::lseek(file.descriptor(), hole, SEEK_DATA);
    at = data > hole ? std::min(data, end) : end;
    if (::fallocate(file.descriptor(), FALLOC_FL_KEEP_SIZE, hole, at - hole) != 0) return errno;
  }
  return 0;
}

}  // namespace

void DiskClaim::noteExtent(std::uint64_t used, std::uint64_t end) {
  used_ = used;
  if (end_ != end) end_ = end;
  if (ceiling_ != noCeiling && (used < ceiling_ || canHave(end + diskReserveFor(used)))) {
    ceiling_ = noCeiling;
  }
}

void DiskClaim::noteFailure() {
  // In an emptier file the cause is a reader that holds the free pages, and that passes by itself.
  if (used_ >= end_ / 3) ceiling_ = used_;
}

bool DiskClaim::guarantee(std::uint64_t size) {
  const std::uint64_t end = size + diskReserveFor(size);
  return end <= allocated_ || grow(end);
}

DiskRoom DiskClaim::claim(std::uint64_t used) {
  const auto has = [this](std::uint64_t end) { return end <= granted_ || grow(end); };
  const std::uint64_t base = footprint(used);
  const std::uint64_t reserve = diskReserveFor(used);
  if (has(base + reserve) || has(base + reserve / 2)) return DiskRoom::ForAnyWrite;
  return has(used + reserve / 4) ? DiskRoom::ForDraining : DiskRoom::None;
}

bool DiskClaim::isFull(std::uint64_t used) const {
  const std::uint64_t base = used >= ceiling_ ? std::max(used, end_.load()) : footprint(used);
  return !canHave(base + diskReserveFor(used));
}

std::uint64_t DiskClaim::footprint(std::uint64_t used) const {
  return used + (std::max(used, end_.load()) - used) / 2;
}

bool DiskClaim::canHave(std::uint64_t end) const {
  return end <= granted_ || couldReach(data_, end);
}

bool DiskClaim::grow(std::uint64_t end) {
  return growExactly(end + allocationStepAfter(end)) || growExactly(end);
}

bool DiskClaim::growExactly(std::uint64_t end) {
  if (!couldReach(data_, end)) return false;
  const int code = allocateHoles(data_, allocated_, end);
  const bool refused = code == ENOSPC || code == EDQUOT || code == EFBIG;
  // A full XFS also refuses what an earlier writer allocated.
  if (refused && end > allocatedBytes(data_)) return false;
  if (code == 0) allocated_ = std::max(allocated_, end);
  if (end > granted_) granted_ = end;
  return true;
}

}  // namespace perdure::detail::lmdb
