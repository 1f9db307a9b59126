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
struct EntityDirectory {
  std::shared_ptr<Router> router;
  std::weak_ptr<Journal> journal;
  std::string peer;
  std::string kind;
  /// If set, every use fails with this error.
  std::optional<Error> defect;
};

using EntityDirectoryPtr = std::shared_ptr<const EntityDirectory>;

/// `directory` may be null in both.
TargetPtr targetIn(const EntityDirectoryPtr& directory, std::string_view name);
Task<Result<std::vector<std::string>>> namesIn(EntityDirectoryPtr directory, std::string after,
                                               std::size_t limit);

}  // namespace perdure::detail

#pragma GCC visibility pop
