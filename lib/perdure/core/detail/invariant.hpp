// Checks of the library's own rules. A broken rule aborts the process, since carrying on could
// store wrong data, and a crash loses nothing.
//
// They are for what only a bug can break. Whatever a user, a peer or a disk can cause is an Error.
#pragma once

#include <atomic>
#include <concepts>
#include <exception>
#include <string>
#include <utility>

#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// `rule` says what should have been true.
[[noreturn, gnu::cold]] void brokenInvariant(const char* rule);

/// Checked in every build.
inline void invariant(bool holds, const char* rule) {
  if (!holds) [[unlikely]] {
    brokenInvariant(rule);
  }
}

/// Set by the tests and by every Simulation. It is a variable, and not a build option, so that the
/// tests audit the very library that users get.
extern constinit std::atomic<bool> auditsEnabled;

/// An invariant that costs too much for production, such as one that walks a list.
template <std::predicate Check>
void audit(Check holds, const char* rule) {
  if (auditsEnabled.load(std::memory_order_relaxed)) [[unlikely]] {
    invariant(holds(), rule);
  }
}

std::string describe(const std::exception_ptr& exception);

}  // namespace perdure::detail

#pragma GCC visibility pop
