// Estimates the heap memory that a value owns, for the memory budget.
//
// It follows strings, containers, optionals, variants, tuples, unique pointers, records and plain
// structs. What it cannot look into counts as owning nothing, and so does a shared pointer.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "perdure/core/detail/checks.hpp"
#include "perdure/core/detail/members.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

template <class T>
std::size_t heapBytesOf(const T& value);

template <class... T>
std::size_t heapBytesOfAll(const T&... values) {
  return (std::size_t{0} + ... + detail::heapBytesOf(values));
}

template <class T, template <class...> class Template>
inline constexpr bool isInstanceOf = false;
template <template <class...> class Template, class... A>
inline constexpr bool isInstanceOf<Template<A...>, Template> = true;

template <class T>
concept OwnsOne = isInstanceOf<T, std::unique_ptr> && requires {
  sizeof(typename T::element_type);
} && std::is_same_v<T, std::unique_ptr<typename T::element_type>>;

/// A container of the standard library, or one like them.
template <class T>
concept OwnsMany = requires(const T& each) {
  typename T::allocator_type;
  std::size(each);
  std::begin(each);
};

struct Unions {
  template <class U>
  static constexpr bool refuses() {
    return std::is_union_v<U>;
  }
};

/// How many names a structured binding of this struct takes; 0 if that is not certain.
template <class T, std::size_t Count = 8>
constexpr std::size_t bindingCount() {
  if constexpr (Count == 0 || takes<T, Count + 1>) {
    return 0;
  } else if constexpr (!takes<T, Count>) {
    return bindingCount<T, Count - 1>();
  } else {
    return []<std::size_t... I>(std::index_sequence<I...>) {
      // An array takes an initialiser for each element, but only one in braces.
      const bool noArray = requires { T{{std::conditional_t<I == 0, AnyMember, AnyMember>{}}...}; };
      const bool plain =
          !matchesAt<T, Count, 0, BasesOf<T, 0>> && (!matchesAt<T, Count, I, Unions> && ...);
      return noArray && plain ? Count : 0;
    }(std::make_index_sequence<Count>{});
  }
}

template <class T>
std::size_t heapBytesOfMembers([[maybe_unused]] const T& value) {
  constexpr std::size_t count = bindingCount<T>();
  // clang-format off
  if constexpr (count == 1) { const auto& [a] = value; return heapBytesOfAll(a); }
  if constexpr (count == 2) { const auto& [a, b] = value; return heapBytesOfAll(a, b); }
  if constexpr (count == 3) { const auto& [a, b, c] = value; return heapBytesOfAll(a, b, c); }
  if constexpr (count == 4) { const auto& [a, b, c, d] = value; return heapBytesOfAll(a, b, c, d); }
  if constexpr (count == 5) { const auto& [a, b, c, d, e] = value; return heapBytesOfAll(a, b, c, d, e); }
  if constexpr (count == 6) { const auto& [a, b, c, d, e, f] = value; return heapBytesOfAll(a, b, c, d, e, f); }
  if constexpr (count == 7) { const auto& [a, b, c, d, e, f, g] = value; return heapBytesOfAll(a, b, c, d, e, f, g); }
  if constexpr (count == 8) { const auto& [a, b, c, d, e, f, g, h] = value; return heapBytesOfAll(a, b, c, d, e, f, g, h); }
  // clang-format on
  return 0;
}

template <OwnsMany T>
std::size_t heapBytesOfElements(const T& container) {
  using Element = typename T::value_type;
  std::size_t bytes = 0;
  if constexpr (std::is_same_v<Element, bool>) {
    bytes = std::size(container);
  } else if constexpr (requires { container.capacity(); }) {
    bytes = container.capacity() * sizeof(Element);
  } else {
    constexpr std::size_t perNode = 48;
    bytes = std::size(container) * (sizeof(Element) + perNode);
  }
  if constexpr (!std::is_trivially_destructible_v<Element>) {
    for (const Element& each : container) bytes += detail::heapBytesOf(each);
  }
  return bytes;
}

template <class T>
std::size_t heapBytesOf([[maybe_unused]] const T& value) {
  const auto ofAll = [](const auto&... parts) { return detail::heapBytesOfAll(parts...); };
  if constexpr (std::is_trivially_destructible_v<T>) {
    return 0;
  } else if constexpr (HasFields<const T>) {
    return std::apply(ofAll, value.perdureFields());
  } else if constexpr (OwnsMany<T>) {
    return heapBytesOfElements(value);
  } else if constexpr (isInstanceOf<T, std::optional>) {
    return value ? ofAll(*value) : 0;
  } else if constexpr (OwnsOne<T>) {
    return value ? sizeof(*value) + ofAll(*value) : 0;
  } else if constexpr (isInstanceOf<T, std::variant>) {
    return value.valueless_by_exception() ? 0 : std::visit(ofAll, value);
  } else if constexpr (isInstanceOf<T, std::tuple> || isInstanceOf<T, std::pair>) {
    return std::apply(ofAll, value);
  } else if constexpr (std::is_class_v<T> && std::is_aggregate_v<T> &&
                       !requires { std::tuple_size<T>::value; }) {
    return heapBytesOfMembers(value);
  } else {
    return 0;
  }
}

}  // namespace perdure::detail

#pragma GCC visibility pop
