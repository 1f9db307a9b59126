// The small grammars inside targets and header values.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace perdure::http::detail {

inline constexpr std::size_t maxKeySize = 255;

constexpr char lowerCase(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
std::string lowerCase(std::string_view text);
inline bool equalsIgnoringCase(std::string_view one, std::string_view other) {
  return std::ranges::equal(one, other,
                            [](char a, char b) { return lowerCase(a) == lowerCase(b); });
}

/// Gives what comes before the first `separator`, and leaves what follows it in `rest`.
inline std::string_view takeUntil(std::string_view& rest, char separator) {
  const std::string_view taken = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), taken.size() + 1));
  return taken;
}
std::string_view trimmed(std::string_view text);
/// Trimmed, and without the double quotes around it.
std::string_view unquoted(std::string_view text);

/// What may be a method or a header's name.
bool isToken(std::string_view text);
/// Whether it can be sent as a header's value, and end nowhere but at its end.
bool isFieldValue(std::string_view text);

/// False if a '%' lacks its two digits. It is then kept as it is.
bool percentDecode(std::string_view text, std::string& out);
/// The same for a part of a query, where '+' is a space.
std::string formDecoded(std::string_view text);

/// A string of RFC 8941, as the IETF draft has it, or the bare word that many clients send.
std::optional<std::string> parseIdempotencyKey(std::string_view value);
std::string quoteIdempotencyKey(std::string_view key);

}  // namespace perdure::http::detail
