#pragma once

#include <cstddef>
#include <type_traits>

#pragma GCC visibility push(default)

namespace perdure::detail {

/// A member of every Transient. It tells the search for unlisted members, in hidden_members.hpp,
/// which members are left out on purpose.
struct TransientMark {
  constexpr TransientMark(const void* transient, std::size_t size) noexcept {
    if (!std::is_constant_evaluated()) note(transient, size);
  }

 private:
  static void note(const void* transient, std::size_t size) noexcept;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
