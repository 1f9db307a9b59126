#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/system/detail/entity_directory.hpp"

#pragma GCC visibility push(default)

namespace perdure {

class System;

/// The actors of one kind, each of which loads on its first message. Cheap to copy, and usable from
/// any thread.
template <class P>
class Entities {
 public:
  /// Empty: every call through it fails.
  Entities() = default;
  template <class Q>
    requires(!std::is_same_v<P, Q>)
  Entities(const Entities<Q>& other) : directory_(other.directory_) {
    static_assert(detail::covers<Q>(detail::Protocol<P>{}),
                  "perdure: this actor lacks a message of that protocol");
  }

  /// An id is any 1 to 255 bytes.
  ActorRef<P> operator[](std::string_view id) const {
    return detail::RefAccess::make<P>(detail::targetIn(directory_, id));
  }

  /// The ids after `after`, sorted as bytes: of the persistent entities that have stored something,
  /// or of the plain ones that are loaded.
  Task<Result<std::vector<std::string>>> ids(std::string after = {},
                                             std::size_t limit = 1000) const {
    return detail::namesIn(directory_, std::move(after), limit);
  }

 private:
  template <class>
  friend class Entities;
  friend class System;
  explicit Entities(detail::EntityDirectoryPtr directory) : directory_(std::move(directory)) {}

  detail::EntityDirectoryPtr directory_;
};

}  // namespace perdure

#pragma GCC visibility pop
