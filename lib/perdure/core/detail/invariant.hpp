// What the library does with failures that are not values.
#pragma once

#include <exception>
#include <string>
#include <utility>

#include "perdure/core/result.hpp"

namespace perdure::detail {

[[noreturn]] void brokenInvariant(const char* what);

/// Aborts, in release builds too: carrying on could store wrong data.
inline void invariant(bool holds, const char* what) {
  if (!holds) [[unlikely]] {
    brokenInvariant(what);
  }
}

std::string describe(const std::exception_ptr& exception);

}  // namespace perdure::detail
