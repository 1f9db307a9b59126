#include "perdure/runtime/detail/socket_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "perdure/runtime/detail/socket_address.hpp"

namespace perdure::detail {
namespace {

/// 0 if no socket is bound to the file. The probe is a datagram socket: a stream server never sees
/// it, and counts as live even between its `bind` and its `listen`.
int checkUnbound(const Endpoint& file) {
  const UniqueFd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!probe) return errno;
  SocketAddress address(file);
  if (connect(probe.get(), address.get(), address.size) == 0) return EADDRINUSE;
  if (errno == ECONNREFUSED) return 0;
  return errno == EPROTOTYPE || errno == ENOENT ? EADDRINUSE : errno;
}

}  // namespace

tl::expected<std::unique_ptr<SocketFile>, int> SocketFile::bind(int socket, const Endpoint& local) {
  const std::size_t nameStart = local.path.rfind('/') + 1;  // 0 if there is no slash
  const std::string parent = local.path.substr(0, nameStart) + '.';
  UniqueFd directory(open(parent.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  // The file takes its mode from the socket, so it is private from its first moment.
  if (!directory || fchmod(socket, S_IRUSR | S_IWUSR) != 0) return tl::make_unexpected(errno);
  auto file = std::make_unique<SocketFile>(std::move(directory), local.path.substr(nameStart));
  int error = file->create(socket, local);
  if (error == EADDRINUSE) error = file->replaceIfStale(socket, local);
  if (error != 0) return tl::make_unexpected(error);
  return file;
}

SocketFile::SocketFile(UniqueFd directory, std::string name)
    : directory_(std::move(directory)), name_(std::move(name)) {}

SocketFile::~SocketFile() {
  if (isOurs()) unlinkat(directory_.get(), name_.c_str(), 0);
}

int SocketFile::setMode(mode_t mode) const {
  if (!isOurs()) return ENOENT;
  return fchmodat(directory_.get(), name_.c_str(), mode, AT_SYMLINK_NOFOLLOW) == 0 ? 0 : errno;
}

int SocketFile::create(int socket, const Endpoint& local) {
  SocketAddress address(local);
  struct stat status{};
  if (::bind(socket, address.get(), address.size) != 0 ||
      fstatat(directory_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return errno;
  }
  device_ = status.st_dev;
  inode_ = status.st_ino;
  return 0;
}

int SocketFile::replaceIfStale(int socket, const Endpoint& local) {
  // Without the lock, two servers could both find the file stale, and the slower would remove the
  // file that the faster has just made.
  const UniqueFd lock(openat(directory_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock) return errno;
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return errno == EWOULDBLOCK ? EADDRINUSE : errno;
  struct stat status{};
  if (fstatat(directory_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
    return errno == ENOENT ? create(socket, local) : errno;
  }
  if (!S_ISSOCK(status.st_mode)) return EEXIST;
  if (const int error = checkUnbound(local); error != 0) return error;
  if (unlinkat(directory_.get(), name_.c_str(), 0) != 0) return errno;
  return create(socket, local);
}

bool SocketFile::isOurs() const {
  struct stat status{};
  return inode_ != 0 &&
         fstatat(directory_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         status.st_dev == device_ && status.st_ino == inode_;
}

}  // namespace perdure::detail
