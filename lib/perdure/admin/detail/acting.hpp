#pragma once

#include <optional>
#include <string>

#include "perdure/admin/detail/choosing.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

/// What an action needs beside its items.
struct Arguments {
  Verb verb = Verb::Retry;
  std::string signal{}, body{};
  /// Of the request, so that a repeat sends no second signal.
  std::optional<std::string> idempotencyKey{};
  std::string newId{}, step{};
  /// Of a backup.
  std::string path{};
};

/// Does it to one item, by the library's own call. The subject has that verb.
Task<Result<void>> actOn(System& system, const Chosen& chosen, const Arguments& arguments);

}  // namespace perdure::admin
