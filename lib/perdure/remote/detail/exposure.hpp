#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/detail/actor_key.hpp"

namespace perdure::detail {

/// What peers may reach. It only grows. Usable from any thread.
class Exposure {
 public:
  /// The stored names of some messages, or nothing for all of an actor's protocol.
  using Names = std::optional<std::span<const std::string_view>>;

  void addKind(std::string_view kind, Names messages) { add(kinds_, kind, messages); }
  void addActor(ActorKey key, Names messages) { add(actors_, key.bytes(), messages); }

  bool allows(ActorKey key) const {
    const std::lock_guard lock(mutex_);
    return kinds_.contains(key.kind()) || actors_.contains(key.bytes());
  }
  bool allows(ActorKey key, std::string_view message) const {
    const std::lock_guard lock(mutex_);
    return lists(kinds_, key.kind(), message) || lists(actors_, key.bytes(), message);
  }

 private:
  struct Exposed {
    bool whole = false;
    std::set<std::string, std::less<>> messages;
  };
  using Table = std::map<std::string, Exposed, std::less<>>;

  void add(Table& table, std::string_view name, Names messages) {
    const std::lock_guard lock(mutex_);
    Exposed& exposed = table[std::string(name)];
    exposed.whole = exposed.whole || !messages;
    if (!messages) return;
    for (const std::string_view message : *messages) exposed.messages.emplace(message);
  }

  static bool lists(const Table& table, std::string_view name, std::string_view message) {
    const auto found = table.find(name);
    return found != table.end() &&
           (found->second.whole || found->second.messages.contains(message));
  }

  mutable std::mutex mutex_;
  Table kinds_;
  Table actors_;
};

}  // namespace perdure::detail
