#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <future>
#include <system_error>

#include "support/catch.hpp"

namespace perdure::test {

inline constexpr uid_t otherUser = 54321;

/// Only root can become another user. For anyone else this notes that the test is skipped.
inline bool canBeOtherUser() {
  if (geteuid() != 0) WARN("not tested: a second user needs root");
  return geteuid() == 0;
}

/// Calls `work` on a thread that runs as `otherUser`, as do the threads that it starts.
template <class Work>
auto asOtherUser(Work work) {
  return std::async(std::launch::async,
                    [&work] {
                      // The C library's setresuid would change every thread.
                      if (syscall(SYS_setresuid, otherUser, otherUser, otherUser) != 0) {
                        throw std::system_error(errno, std::generic_category(), "setresuid");
                      }
                      return work();
                    })
      .get();
}

}  // namespace perdure::test
