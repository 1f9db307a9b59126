#include "perdure/http/detail/syntax.hpp"

#include <charconv>

namespace perdure::http::detail {

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = lowerCase(c);
  return lower;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return quoted ? text.substr(1, text.size() - 2) : text;
}

bool isToken(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return (lowerCase(c) >= 'a' && lowerCase(c) <= 'z') || (c >= '0' && c <= '9') ||
           std::string_view("-!#$%&'*+.^_`|~").find(c) != std::string_view::npos;
  });
}

bool isFieldValue(std::string_view text) {
  constexpr std::size_t longest = 32 << 10;
  return text.size() <= longest && std::ranges::all_of(text, [](unsigned char c) {
           return (c >= ' ' && c != 0x7F) || c == '\t';
         });
}

bool percentDecode(std::string_view text, std::string& out) {
  out.clear();
  bool wellFormed = true;
  for (std::size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%')) {
    out += text.substr(0, at);
    text.remove_prefix(at + 1);
    unsigned char byte = 0;
    if (text.size() >= 2 &&
        std::from_chars(text.data(), text.data() + 2, byte, 16).ptr == text.data() + 2) {
      out += static_cast<char>(byte);
      text.remove_prefix(2);
    } else {
      out += '%';
      wellFormed = false;
    }
  }
  out += text;
  return wellFormed;
}

std::string formDecoded(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  std::string decoded;
  percentDecode(spaced, decoded);
  return decoded;
}

std::optional<std::string> parseIdempotencyKey(std::string_view value) {
  std::string_view rest = unquoted(value);
  const bool quoted = rest.size() != value.size();
  std::string key;
  for (; !rest.empty(); rest.remove_prefix(1)) {
    if (quoted && (rest.starts_with("\\\"") || rest.starts_with("\\\\"))) {
      rest.remove_prefix(1);
    } else if (rest[0] < ' ' || rest[0] > '~' || rest[0] == '"' ||
               rest[0] == (quoted ? '\\' : ',')) {
      return std::nullopt;
    }
    key += rest[0];
  }
  if (key.empty() || key.size() > maxKeySize) return std::nullopt;
  return key;
}

std::string quoteIdempotencyKey(std::string_view key) {
  std::string quoted = "\"";
  for (const char c : key) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace perdure::http::detail
