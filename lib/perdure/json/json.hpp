// Records as JSON, from their descriptions. docs/http.md has the form of each type.
#pragma once

#include <string>
#include <string_view>

#include "perdure/core/record.hpp"

#pragma GCC visibility push(default)

namespace perdure {

/// What reading does with a field that the record does not have.
enum class UnknownFields { Refuse, Ignore };

namespace detail {

/// How many objects and lists may enclose one another in what is read.
inline constexpr std::size_t maxJsonNesting = 64;

Result<std::string> encodedToJson(const Schema& type, std::string_view bytes);
Result<std::string> jsonToEncoded(const Schema& type, std::string_view text, UnknownFields unknown);
/// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string quoteJson(std::string_view text);

}  // namespace detail

/// Of a record, or of any type that may be a field of one. It throws what `encode` throws, and
/// BadResult if a map has a key that is not UTF-8.
template <detail::Encodable T>
std::string toJson(const T& value) {
  std::string bytes;
  detail::encodeTo(bytes, value);
  return valueOrThrow(detail::encodedToJson(detail::schemaOf<T>(), bytes));
}

/// A missing field keeps its initialiser. Invalid, naming the field, if one is unknown, repeated,
/// of another type or out of range.
template <detail::Encodable T>
Result<T> fromJson(std::string_view text, UnknownFields unknown = UnknownFields::Refuse) {
  auto bytes = detail::jsonToEncoded(detail::schemaOf<T>(), text, unknown);
  if (!bytes) return fail(std::move(bytes).error());
  auto value = detail::blank<T>();
  auto decoded = detail::decodeInto(*bytes, value);
  if (!decoded) return fail(ErrorCode::Invalid, std::move(decoded).error().message);
  return Result<T>(tl::in_place, std::move(value));
}

}  // namespace perdure

#pragma GCC visibility pop
