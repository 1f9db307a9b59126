#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <deque>

#include "perdure/runtime/detail/unique_fd.hpp"

namespace perdure::test {

/// Closes descriptors 0 to 2, and puts them back at its end.
class WithoutStandardDescriptors {
 public:
  WithoutStandardDescriptors() {
    for (int fd = 0; fd < 3; ++fd) saved_.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, 3));
    for (int fd = 0; fd < 3; ++fd) close(fd);
  }
  ~WithoutStandardDescriptors() {
    for (int fd = 0; fd < 3; ++fd) dup2(saved_[fd].get(), fd);
  }

  /// Whether each is taken, yet refuses to be read or written.
  static bool reserved() {
    char byte = 'x';
    for (int fd = 0; fd < 3; ++fd) {
      if (fcntl(fd, F_GETFD) < 0 || write(fd, &byte, 1) >= 0 || errno != EBADF) return false;
      if (read(fd, &byte, 1) >= 0 || errno != EBADF) return false;
    }
    return true;
  }

 private:
  std::deque<detail::UniqueFd> saved_;
};

}  // namespace perdure::test
