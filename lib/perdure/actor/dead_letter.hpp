#pragma once

#include <functional>
#include <string>

#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// A message that failed when its sender was no longer there to be told.
struct DeadLetter {
  /// "peer/kind/name", without the parts that are empty.
  std::string destination;
  /// Its stored name; empty if it is not a record.
  std::string message;
  Error error;
};

/// Called from any of the library's threads, never from two at once. It must not block or throw.
using DeadLetterHook = std::function<void(const DeadLetter&)>;

}  // namespace perdure

#pragma GCC visibility pop
