#include "perdure/runtime/detail/unique_fd.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace perdure::detail {

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

// Opening, unlike dup2, cannot replace a file that another thread has just opened.
void reserveStandardDescriptors() {
  int fd = 0;
  while (fd >= 0 && fd <= STDERR_FILENO) fd = open("/", O_PATH | O_CLOEXEC);
  if (fd >= 0) close(fd);
}

UniqueFd aboveStandardDescriptors(int fd) {
  if (fd < 0 || fd > STDERR_FILENO) return UniqueFd(fd);
  const int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int error = errno;
  close(fd);
  reserveStandardDescriptors();
  errno = error;
  return UniqueFd(moved);
}

}  // namespace perdure::detail
