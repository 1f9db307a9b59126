#include "perdure/journal/embedded/lmdb/placement.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

namespace perdure::detail::lmdb {
namespace {

std::string absolutePath(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  if (error) throwFailure("find its directory", error.value());
  return absolute;
}

}  // namespace

Placement::Placement(const File& file, const std::filesystem::path& path)
    : file_(file),
      path_(absolutePath(path)),
      deviceAndInode_(file.deviceAndInode()),
      sizeSeen_(file.size()) {}

void Placement::check() const {
  // Without the times: once they have been asked for, the next write has to update the inode.
  constexpr unsigned wanted = STATX_INO | STATX_NLINK | STATX_SIZE;
  const std::uint64_t sizeBefore = sizeSeen_.load(std::memory_order_acquire);
  struct statx status{};
  if (::statx(AT_FDCWD, path_.c_str(), 0, wanted, &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) throwDisplaced("removed or moved");
    // The process may have given up the right to follow the path.
    if (::statx(file_.descriptor(), "", AT_EMPTY_PATH, wanted, &status) != 0) {
      throwDisplaced("made unreadable");
    }
    if (status.stx_nlink == 0) throwDisplaced("removed");
  }
  if (deviceAndInode_.first != makedev(status.stx_dev_major, status.stx_dev_minor) ||
      deviceAndInode_.second != status.stx_ino) {
    throwDisplaced("replaced");
  }
  if (status.stx_size < sizeBefore) throwDisplaced("truncated or overwritten");
  if (status.stx_size > sizeBefore) sizeSeen_.store(status.stx_size, std::memory_order_release);
}

void throwDisplaced(std::string_view what) {
  throw StoreFailure(ErrorCode::Unavailable,
                     fmt::format("{} was {} while the journal was open", dataFileName, what),
                     StoreFailure::Effect::Fatal);
}

}  // namespace perdure::detail::lmdb
