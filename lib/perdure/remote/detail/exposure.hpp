#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "perdure/core/detail/actor_key.hpp"

namespace perdure::detail {

/// What peers may reach. Usable from any thread.
class Exposure {
 public:
  void addKind(std::string_view kind) {
    const std::lock_guard lock(mutex_);
    kinds_.emplace(kind);
  }
  void addActor(ActorKey key) {
    const std::lock_guard lock(mutex_);
    actors_.emplace(key.bytes());
  }
  bool allows(ActorKey key) const {
    const std::lock_guard lock(mutex_);
    return kinds_.contains(key.kind()) || actors_.contains(key.bytes());
  }

 private:
  mutable std::mutex mutex_;
  std::set<std::string, std::less<>> kinds_;
  std::set<std::string, std::less<>> actors_;
};

}  // namespace perdure::detail
