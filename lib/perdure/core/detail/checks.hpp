// Turns a user's mistake into one readable line at compile time.
#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/gcc12.hpp"
#include "perdure/core/detail/members.hpp"
#include "perdure/core/fields.hpp"

namespace perdure::detail {

inline constexpr std::size_t maxTypeNameSize = 255;

template <class T>
concept Named = requires { T::perdureName(); };

template <class T>
concept HasCodec = requires { typename Codec<T>::Stored; };

template <class T>
concept HasFields = requires(T& record) { record.perdureFields(); };

/// A tuple of references.
template <class T>
using FieldsOf = decltype(std::declval<T&>().perdureFields());

/// Removes the first name from a list as the preprocessor spells it: "a, Base<b, c>::d".
constexpr std::string_view takeFieldName(std::string_view& names) {
  std::size_t size = 0;
  for (int open = 0; size < names.size() && (names[size] != ',' || open > 0); ++size) {
    if (names[size] == '<') ++open;
    if (names[size] == '>' && open > 0) --open;
  }
  auto name = names.substr(0, size);
  names.remove_prefix(size < names.size() ? size + 1 : size);
  if (name.starts_with(' ')) name.remove_prefix(1);
  if (name.ends_with(' ')) name.remove_suffix(1);
  return name;
}

template <std::size_t Count>
constexpr bool distinctFieldNames(std::string_view names) {
  std::string_view seen[Count + 1];
  for (std::size_t i = 0; i < Count; ++i) {
    seen[i] = takeFieldName(names);
    for (std::size_t j = 0; j < i; ++j) {
      if (seen[j] == seen[i]) return false;
    }
  }
  return true;
}

template <class T>
constexpr void checkRecord() {
  static_assert(Named<T>, "perdure: this type needs PERDURE_RECORD");
  if constexpr (Named<T> && HasFields<T> && !HasCodec<T>) {
    constexpr auto listed = std::tuple_size_v<FieldsOf<T>>;
    static_assert(!T::perdureName().empty() && T::perdureName().size() <= maxTypeNameSize,
                  "perdure: a stored name has 1 to 255 bytes");
    static_assert(distinctFieldNames<listed>(T::perdureFieldNames()),
                  "perdure: a member is listed twice in PERDURE_RECORD");
    static_assert(storedMembers<T>() <= listed,
                  "perdure: a member is missing from PERDURE_RECORD; list it, or make it "
                  "Transient<T>");
  }
}

template <class T, template <class...> class List, class... U>
constexpr bool in(List<U...>) {
  return (std::is_same_v<T, U> || ...);
}

/// Lets f<M>(fields...) and f(message) share one signature: M defaults to Deduce.
struct Deduce;

template <class M, class... A>
struct Pick {
  using Type = M;
};
template <class A>
struct Pick<Deduce, A> {
  using Type = std::remove_cvref_t<A>;
};
template <class M, class... A>
using Picked = typename Pick<M, A...>::Type;

}  // namespace perdure::detail
