#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/actor/detail/target.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

class Journal;

/// The untyped part of Entities.
struct Directory {
  std::shared_ptr<Router> router;
  std::weak_ptr<Journal> journal;
  std::string peer;
  std::string kind;
  /// Why nothing can be done through it.
  std::optional<Error> defect;
};

using DirectoryPtr = std::shared_ptr<const Directory>;

/// `directory` may be null in both.
TargetPtr targetIn(const DirectoryPtr& directory, std::string_view name);
Task<Result<std::vector<std::string>>> namesIn(DirectoryPtr directory, std::string after,
                                               std::size_t limit);

}  // namespace perdure::detail

#pragma GCC visibility pop
