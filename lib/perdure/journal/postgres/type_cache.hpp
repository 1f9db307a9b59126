#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "perdure/core/detail/schema.hpp"

namespace perdure::detail::pg {

/// The type descriptions that a journal has read, for any thread. None goes stale, since a
/// fingerprint is made from its description.
class TypeCache {
 public:
  /// Null if it has not been read yet.
  const Schema* find(std::uint64_t fingerprint) {
    const std::scoped_lock lock(mutex_);
    const auto found = types_.find(fingerprint);
    return found != types_.end() ? found->second : nullptr;
  }

  const Schema* keep(std::uint64_t fingerprint, const Schema* type) {
    const std::scoped_lock lock(mutex_);
    return types_[fingerprint] = type;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, const Schema*> types_;
};

}  // namespace perdure::detail::pg
