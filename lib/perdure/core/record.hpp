// Records: the types that Perdure stores and sends. See docs/records.md.
#pragma once

#include <string>
#include <string_view>

#include "perdure/core/detail/checks.hpp"
#include "perdure/core/detail/codec.hpp"
#include "perdure/core/fields.hpp"
#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// The events that a State applies.
template <class... E>
struct Events {};

/// The messages that an actor handles.
template <class... M>
struct Messages {};

/// Old events and snapshots that a State can still read, or old messages that an actor still takes,
/// each through a `static upgrade(Old)`.
template <class... Old>
struct Upgrades {};

/// Throws std::length_error if the record is nested too deeply to be decoded again.
template <class T>
std::string encode(const T& record) {
  detail::checkRecord<T>();
  std::string bytes;
  if constexpr (detail::Encodable<T>) detail::encodeTo(bytes, record);
  return bytes;
}

/// Corrupt if the bytes are not a T. They carry no description, so unlike a journal or a connection
/// this cannot notice that T's fields were reordered.
template <class T>
Result<T> decode(std::string_view bytes) {
  detail::checkRecord<T>();
  auto record = detail::blank<T>();
  if constexpr (detail::Encodable<T>) {
    auto decoded = detail::decodeInto(bytes, record);
    if (!decoded) return fail(std::move(decoded).error());
  }
  return record;
}

}  // namespace perdure

#pragma GCC visibility pop
