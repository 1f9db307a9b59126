// What a type declares in order to be stored or sent. See docs/records.md.
#pragma once

#include <string_view>
#include <tuple>

#define PERDURE_SPELL(...) "" #__VA_ARGS__

/// Gives a type its stored name and lists its fields. The order of the list is stored too: append
/// to it, never reorder it. It adds member functions only, so an aggregate stays an aggregate.
#define PERDURE_RECORD(name, ...)                                                              \
  static constexpr std::string_view perdureName() { return name; }                             \
  static constexpr std::string_view perdureFieldNames() { return PERDURE_SPELL(__VA_ARGS__); } \
  auto perdureFields() { return std::tie(__VA_ARGS__); }                                       \
  auto perdureFields() const { return std::tie(__VA_ARGS__); }                                 \
  static_assert(true)

namespace perdure {

/// Holds the place of a removed field or variant alternative. What was stored there is skipped.
struct Retired {
  bool operator==(const Retired&) const = default;
};

/// A member deliberately left out of PERDURE_RECORD. A State rebuilds such members in an optional
/// `void onLoaded()`, called after a snapshot is decoded.
template <class T>
struct Transient {
  T value{};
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
