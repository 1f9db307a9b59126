#include "perdure/system/detail/flag.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

namespace perdure::detail {

Flag::Flag() : fd_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (fd_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

Flag::~Flag() { close(fd_); }

void Flag::set() const { eventfd_write(fd_, 1); }

void Flag::clear() const {
  eventfd_t count = 0;
  eventfd_read(fd_, &count);
}

bool Flag::waitForAny(std::initializer_list<const Flag*> flags, Duration limit) {
  using std::chrono::milliseconds;
  std::vector<pollfd> polled;
  for (const Flag* flag : flags) polled.push_back({flag->fd_, POLLIN, 0});
  const auto began = std::chrono::steady_clock::now();
  for (Duration left = limit; left > Duration::zero();
       left = limit - (std::chrono::steady_clock::now() - began)) {
    const auto slice =
        std::chrono::ceil<milliseconds>(std::min<Duration>(left, std::chrono::days(1)));
    if (poll(polled.data(), polled.size(), static_cast<int>(slice.count())) > 0) return true;
  }
  return false;
}

}  // namespace perdure::detail
