#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "perdure/admin/detail/api.hpp"
#include "perdure/core/detail/actor_key.hpp"
#include "perdure/json/detail/forms.hpp"

namespace perdure::admin {

/// Which part of a list is wanted.
struct Window {
  /// The bytes of a `Page::next`. Empty at the start.
  std::string after{};
  std::size_t limit = 0;
};

/// The last name that sorts before all those with this prefix.
inline std::string nameBefore(std::string prefix) {
  if (prefix.empty()) return prefix;
  if (prefix.back() == '\0') return prefix.substr(0, prefix.size() - 1);
  prefix.back() = static_cast<char>(static_cast<unsigned char>(prefix.back()) - 1);
  prefix.resize(detail::maxNameSize, '\xff');
  return prefix;
}

/// `items` has one more than `limit` if the list goes on.
template <class T, class CursorOf>
Page<T> pageOf(std::vector<T> items, std::size_t limit, CursorOf cursorOf) {
  if (items.size() <= limit) return {std::move(items)};
  items.resize(limit);
  std::string next = detail::toHex(cursorOf(items.back()));
  return {std::move(items), std::move(next)};
}

/// Of a whole list, which is sorted by its cursors.
template <class T, class CursorOf>
Page<T> pageWithin(std::vector<T> items, const Window& window, CursorOf cursorOf) {
  std::erase_if(items, [&](const T& each) { return cursorOf(each) <= window.after; });
  return pageOf(std::move(items), window.limit, cursorOf);
}

}  // namespace perdure::admin
