#pragma once

#include <utility>

namespace perdure::detail {

/// Owns a file descriptor, unless it is negative.
class UniqueFd {
 public:
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~UniqueFd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// The kernel gives a new file the lowest free number. If descriptor 1 or 2 is closed, a store or
/// a socket would take its place and receive whatever the program prints.
///
/// This fills the closed ones among 0 to 2 with placeholders. Reading or writing a placeholder
/// still fails with EBADF, so that output which went nowhere is never taken for delivered.
void reserveStandardDescriptors();

/// Owns the new descriptor `fd`, under another number if it is one of 0 to 2. That happens when a
/// program closes them while it runs. A negative `fd` leaves errno as it is.
UniqueFd aboveStandardDescriptors(int fd);

}  // namespace perdure::detail
