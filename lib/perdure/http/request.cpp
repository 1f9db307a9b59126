#include "perdure/http/request.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "perdure/http/detail/json_body.hpp"
#include "perdure/http/detail/syntax.hpp"

namespace perdure::http {

std::optional<std::string_view> detail::Message::header(std::string_view name) const {
  for (const Field& field : fields) {
    if (equalsIgnoringCase((*this)[field.name], name)) return (*this)[field.value];
  }
  return std::nullopt;
}

std::string_view Request::path() const {
  std::string_view target = message_[message_.target];
  return detail::takeUntil(target, '?');
}

const std::string& Request::parameter(std::string_view name) const {
  for (const auto& [each, value] : parameters_) {
    if (each == name) return value;
  }
  throw std::invalid_argument(fmt::format("the route {} has no {{{}}}", route_, name));
}

std::optional<std::string> Request::query(std::string_view name) const {
  std::string_view rest = message_[message_.target];
  detail::takeUntil(rest, '?');
  while (!rest.empty()) {
    std::string_view pair = detail::takeUntil(rest, '&');
    if (detail::formDecoded(detail::takeUntil(pair, '=')) == name) return detail::formDecoded(pair);
  }
  return std::nullopt;
}

std::optional<std::string_view> Request::cookie(std::string_view name) const {
  for (const detail::Message::Field& field : message_.fields) {
    if (!detail::equalsIgnoringCase(message_[field.name], "Cookie")) continue;
    for (std::string_view rest = message_[field.value]; !rest.empty();) {
      std::string_view pair = detail::takeUntil(rest, ';');
      if (detail::trimmed(detail::takeUntil(pair, '=')) == name) return detail::unquoted(pair);
    }
  }
  return std::nullopt;
}

Result<std::optional<std::string>> Request::idempotencyKey() const {
  const std::optional<std::string_view> value = header("Idempotency-Key");
  if (!value) return std::nullopt;
  std::optional<std::string> key = detail::parseIdempotencyKey(*value);
  if (key) return key;
  return blameClient({400, fmt::format("an Idempotency-Key is 1 to {} characters of printable "
                                       "ASCII, bare or in double quotes",
                                       detail::maxKeySize)});
}

Result<std::string_view> Request::jsonText(const detail::Schema& type,
                                           std::string& converted) const {
  const std::optional<std::string_view> contentType = header("Content-Type");
  const auto encoding = header("Content-Encoding");
  if (encoding && !detail::equalsIgnoringCase(*encoding, "identity")) {
    return blameClient({415, "send the body uncompressed, without a Content-Encoding"});
  }
  if (contentType ? !detail::isJsonMediaType(*contentType) : !body().empty()) {
    return blameClient({415, "send the body with Content-Type: application/json"});
  }
  if (body().empty()) {
    const detail::TypeNode& root = type.types()[0];
    if (root.kind == detail::TypeKind::Record && root.fields.empty()) return "{}";
    return blameClient({400, "the body is empty: send JSON, or {} for the defaults"});
  }
  auto text = detail::bodyAsUtf8(body(), *contentType, converted);
  if (!text) return blameClient(std::move(text).error());
  return *text;
}

tl::unexpected<Error> Request::blameClient(detail::Refusal refusal) const {
  refusal_ = std::move(refusal);
  return fail(ErrorCode::Invalid, refusal_->detail);
}

}  // namespace perdure::http
