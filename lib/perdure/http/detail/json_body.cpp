#include "perdure/http/detail/json_body.hpp"

#include <iconv.h>

#include <array>
#include <cstdint>

#include "perdure/http/detail/syntax.hpp"

namespace perdure::http::detail {
namespace {

/// A client does not get to choose among all of iconv's converters.
constexpr std::array<std::string_view, 6> convertedCharsets{
    "utf-16", "utf-16le", "utf-16be", "iso-8859-1", "latin1", "windows-1252"};

std::string charsetOf(std::string_view body, std::string_view contentType) {
  if (body.starts_with("\xEF\xBB\xBF")) return {};
  if (body.starts_with("\xFF\xFE") || body.starts_with("\xFE\xFF")) return "utf-16";
  for (takeUntil(contentType, ';'); !contentType.empty();) {
    std::string_view parameter = takeUntil(contentType, ';');
    if (equalsIgnoringCase(trimmed(takeUntil(parameter, '=')), "charset")) {
      return lowerCase(unquoted(parameter));
    }
  }
  return {};
}

}  // namespace

bool isJsonMediaType(std::string_view contentType) {
  const std::string_view type = trimmed(takeUntil(contentType, ';'));
  if (equalsIgnoringCase(type, "application/json")) return true;
  const std::string lower = lowerCase(type);
  return lower.starts_with("application/") && lower.ends_with("+json");
}

Checked<std::string_view> bodyAsUtf8(std::string_view body, std::string_view contentType,
                                     std::string& converted) {
  const std::string charset = charsetOf(body, contentType);
  if (charset.empty() || charset == "utf-8" || charset == "utf8" || charset == "us-ascii") {
    return body;
  }
  const bool known = std::ranges::find(convertedCharsets, charset) != convertedCharsets.end();
  const iconv_t converter = known ? iconv_open("UTF-8", charset.c_str()) : nullptr;
  if (!known || reinterpret_cast<std::intptr_t>(converter) == -1) {
    return refuse(415, "the body's charset is not supported: send UTF-8");
  }
  converted.resize(3 * body.size());
  char* in = const_cast<char*>(body.data());
  std::size_t inLeft = body.size();
  char* out = converted.data();
  std::size_t outLeft = converted.size();
  iconv(converter, &in, &inLeft, &out, &outLeft);
  iconv_close(converter);
  if (inLeft != 0) return refuse(400, "the body is not valid " + charset);
  return std::string_view(converted.data(), converted.size() - outLeft);
}

}  // namespace perdure::http::detail
