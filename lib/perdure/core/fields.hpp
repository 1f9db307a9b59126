// What a type declares in order to be stored or sent. See docs/records.md.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "perdure/core/detail/transient_mark.hpp"

#define PERDURE_SPELL(...) "" #__VA_ARGS__

/// Gives a type its stored name and lists its fields. The order of the list is stored too: append
/// to it, never reorder it. It adds no data members, so an aggregate stays an aggregate.
#define PERDURE_RECORD(name, ...)                                                              \
  friend struct ::perdure::detail::Declares;                                                   \
  static constexpr std::string_view perdureName() { return name; }                             \
  static constexpr std::string_view perdureFieldNames() { return PERDURE_SPELL(__VA_ARGS__); } \
  auto perdureFields() { return std::tie(__VA_ARGS__); }                                       \
  auto perdureFields() const { return std::tie(__VA_ARGS__); }                                 \
  static_assert(true)

/// In a record: `PERDURE_RENAMED(price -> cents, item -> sku);`. What is stored under the old name
/// is read into the new field as it is. Any other new name at a stored position is refused.
#define PERDURE_RENAMED(...)                                                                \
  static constexpr std::string_view perdureRenames() { return PERDURE_SPELL(__VA_ARGS__); } \
  static_assert(true)

/// In a record whose meaning has changed while its fields have not. What another version stored is
/// read only through an upgrade; a state is otherwise rebuilt from its events. The default is 1.
#define PERDURE_VERSION(number)                                      \
  static constexpr std::uint32_t perdureVersion() { return number; } \
  static_assert((number) >= 1, "perdure: versions count from 1")

// NOLINTBEGIN(bugprone-macro-parentheses): `Enum` is a type
/// In the namespace of an enum: `PERDURE_RENAMED_ENUMERATORS(Stage, Paid -> Settled);`.
#define PERDURE_RENAMED_ENUMERATORS(Enum, ...)                                  \
  [[maybe_unused]] constexpr std::string_view perdureEnumeratorRenames(Enum*) { \
    return PERDURE_SPELL(__VA_ARGS__);                                          \
  }                                                                             \
  static_assert(true)

/// In the namespace of an enum: lists the enumerators whose values are too large and irregular to
/// be found, so that their names are stored too.
#define PERDURE_ENUMERATORS(Enum, ...)                        \
  [[maybe_unused]] constexpr auto perdureEnumerators(Enum*) { \
    using enum Enum;                                          \
    return std::array{__VA_ARGS__};                           \
  }                                                           \
  static_assert(true)
// NOLINTEND(bugprone-macro-parentheses)

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {
struct Declares;
}

/// Holds the place of a removed field or variant alternative. What was stored there is skipped.
struct Retired {
  bool operator==(const Retired&) const = default;
};

/// A member deliberately left out of PERDURE_RECORD. A State rebuilds such members in an optional
/// `void onLoaded()`, called after a snapshot is decoded.
template <class T>
struct Transient {
  T value{};
  detail::TransientMark perdureMark{this, sizeof(Transient)};
};

/// Specialise this, before its first use, to store a type as another one:
///
///     static constexpr std::string_view name = "money";
///     using Stored = std::int64_t;
///     static Stored toStored(const Money&);
///     static Result<Money> fromStored(Stored);
template <class T>
struct Codec {};

}  // namespace perdure

#pragma GCC visibility pop
