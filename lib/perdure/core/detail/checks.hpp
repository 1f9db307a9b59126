// Turns a user's mistake into one readable line at compile time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/declares.hpp"
#include "perdure/core/detail/gcc12.hpp"
#include "perdure/core/detail/members.hpp"
#include "perdure/core/fields.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

inline constexpr std::size_t maxTypeNameSize = 255;

template <class T>
concept Named = requires { T::perdureName(); };

template <class T>
concept HasCodec = requires { typename Codec<T>::Stored; };

template <class T>
concept HasFields = requires(T& record) { record.perdureFields(); };

template <class T>
concept HasVersion = requires { T::perdureVersion(); };

template <class T>
concept HasRenames = requires { T::perdureRenames(); };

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

/// Removes the first pair from a list such as "a -> b, c -> d". Without an arrow both are empty.
constexpr std::pair<std::string_view, std::string_view> takeRename(std::string_view& renames) {
  const std::size_t arrow = renames.find("->");
  if (arrow == std::string_view::npos) {
    renames = {};
    return {};
  }
  std::string_view before = renames.substr(0, arrow);
  renames.remove_prefix(arrow + 2);
  const std::string_view from = takeFieldName(before);
  const std::string_view to = takeFieldName(renames);
  return {before.empty() ? from : std::string_view(), to};
}

/// Whether each rename leads from a name that is gone to one that `exists`.
template <class Exists>
constexpr bool soundRenames(std::string_view renames, Exists exists) {
  while (!renames.empty()) {
    const auto [from, to] = takeRename(renames);
    if (from.empty() || exists(from) || !exists(to)) return false;
  }
  return true;
}

template <class T>
constexpr std::string_view renamesOf() {
  if constexpr (HasRenames<T>) return T::perdureRenames();
  if constexpr (std::is_enum_v<T>) {
    if constexpr (requires(T* tag) { perdureEnumeratorRenames(tag); }) {
      return perdureEnumeratorRenames(static_cast<T*>(nullptr));
    }
  }
  return {};
}

template <class T>
constexpr std::uint32_t versionOf() {
  if constexpr (HasVersion<T>) return T::perdureVersion();
  return 1;
}

template <class T>
constexpr bool hasField(std::string_view name) {
  for (auto names = T::perdureFieldNames(); !names.empty();) {
    if (takeFieldName(names) == name) return true;
  }
  return false;
}

template <class T>
constexpr void checkRecord() {
  static_assert(Named<T>, "perdure: this type needs PERDURE_RECORD, in its public part");
  if constexpr (Named<T> && HasFields<T> && !HasCodec<T>) {
    constexpr auto listed = std::tuple_size_v<FieldsOf<T>>;
    static_assert(!T::perdureName().empty() && T::perdureName().size() <= maxTypeNameSize,
                  "perdure: a stored name has 1 to 255 bytes");
    static_assert(distinctFieldNames<listed>(T::perdureFieldNames()),
                  "perdure: a member is listed twice in PERDURE_RECORD");
    static_assert(storedMembers<T>() <= listed,
                  "perdure: a member is missing from PERDURE_RECORD; list it, or make it "
                  "Transient<T>");
    static_assert(soundRenames(renamesOf<T>(), hasField<T>),
                  "perdure: PERDURE_RENAMED takes `old -> new`, where only the new is a field");
    static_assert(Declares::version<T>() == HasVersion<T>,
                  "perdure: put PERDURE_VERSION in the public part of its class");
    static_assert(Declares::renames<T>() == HasRenames<T>,
                  "perdure: put PERDURE_RENAMED in the public part of its class");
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

#pragma GCC visibility pop
