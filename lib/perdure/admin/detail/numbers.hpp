#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace perdure::admin {

/// Nothing unless all of `text` is a decimal T.
template <std::unsigned_integral T>
std::optional<T> parseNumber(std::string_view text) {
  T number = 0;
  const char* const end = text.data() + text.size();
  const auto [parsedTo, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && parsedTo == end ? std::optional(number) : std::nullopt;
}

}  // namespace perdure::admin
