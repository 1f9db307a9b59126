#include "perdure/http/response.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/actor_ref.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/http/detail/json_body.hpp"
#include "perdure/http/detail/problems.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/http/detail/wire.hpp"

namespace perdure::http {
namespace {

struct ProblemDetail {
  std::string detail;
  PERDURE_RECORD("perdure.problem", detail);
};

struct ErrorForm {
  int status;
  std::string_view detail;
};

ErrorForm formOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::Rejected:
      return {422, {}};
    case ErrorCode::Invalid:
      return {422, "the request is invalid; the server's log says why"};
    case ErrorCode::NotFound:
      return {404, "what the request names does not exist"};
    case ErrorCode::TooLarge:
      return {413, "the request, or what it would store, is over a limit"};
    case ErrorCode::Unavailable:
    case ErrorCode::Full:
    case ErrorCode::Stopped:
    case ErrorCode::Fenced:
      return {503, "the service cannot take this now; try again later"};
    case ErrorCode::Corrupt:
      return {500, "stored data is damaged; the server's log says more"};
    default:
      return {code == ErrorCode::TimedOut ? 504 : 500,
              "the outcome is unknown: the request may have taken effect. Repeat it only if that "
              "is harmless, or with the same Idempotency-Key"};
  }
}

Response problemWith(int status, std::string_view why, std::string_view moreMembers) {
  Response response(
      status, "application/problem+json",
      fmt::format(R"({{"title":"{}","status":{},"detail":{}{}}})", detail::reasonOf(status), status,
                  detail::quoteJson(why), moreMembers));
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  return response;
}

ErrorCode errorCodeOf(const Response& response) {
  switch (response.status) {
    case 404:
      return ErrorCode::NotFound;
    case 401:
    case 403:
    case 405:
    case 407:
    case 415:
    case 421:
      return ErrorCode::Invalid;  // the program or its settings are wrong, and not this request
    case 408:
    case 425:
    case 429:
      return ErrorCode::Unavailable;
    case 503:  // a proxy also says so when it has lost the server in the middle of a request
      return response.header("Retry-After") ? ErrorCode::Unavailable : ErrorCode::OutcomeUnknown;
    default:
      return response.status / 100 == 4 ? ErrorCode::Rejected : ErrorCode::OutcomeUnknown;
  }
}

void addEventField(std::string& out, std::string_view field, std::string_view value) {
  if (value.empty()) return;
  std::string line(value);
  std::ranges::replace_if(line, [](char c) { return c == '\r' || c == '\n' || c == '\0'; }, ' ');
  out += fmt::format("{}: {}\n", field, line);
}

}  // namespace

Task<Result<void>> BodyWriter::event(std::string_view name, std::string_view data,
                                     std::string_view id) {
  std::string out;
  addEventField(out, "id", id);
  addEventField(out, "event", name);
  while (true) {
    const std::size_t end = data.find_first_of("\r\n");
    out.append("data: ").append(data.substr(0, end)).append("\n");
    if (end == std::string_view::npos) return write(std::move(out) + "\n");
    data.remove_prefix(end + (data.substr(end, 2) == "\r\n" ? 2 : 1));
  }
}

std::optional<std::string_view> Response::header(std::string_view name) const {
  if (detail::equalsIgnoringCase(name, "Content-Type") && !contentType.empty()) return contentType;
  for (const auto& [each, value] : headers) {
    if (detail::equalsIgnoringCase(each, name)) return value;
  }
  return std::nullopt;
}

Result<std::string_view> Response::jsonText(std::string& converted) const {
  auto text = detail::bodyAsUtf8(body, contentType, converted);
  if (!text) return fail(ErrorCode::Invalid, std::move(text).error().detail);
  return *text;
}

Result<void> Response::check() const {
  if (status / 100 == 2) return {};
  constexpr std::size_t shown = 300;
  const Result<ProblemDetail> said = json<ProblemDetail>();
  const std::string why = said ? detail::printable(said->detail, shown) : "";
  return fail(errorCodeOf(*this),
              fmt::format("the server answered {} {}{}{}", status, detail::reasonOf(status),
                          why.empty() ? "" : ": ", why));
}

Response text(std::string body, int status) {
  return Response(status, "text/plain; charset=utf-8", std::move(body));
}

Response problem(int status, std::string_view detail) { return problemWith(status, detail, {}); }

Response stream(std::string contentType, BodyProducer producer) {
  Response response(200, std::move(contentType));
  response.producer = std::move(producer);
  return response;
}

Response events(BodyProducer producer) {
  return stream(std::string(detail::eventStreamType), std::move(producer))
      .with("Cache-Control", "no-cache")
      .with("X-Accel-Buffering", "no");  // or nginx would hold the events back
}

Response detail::problemOf(const Error& error) {
  if (isFailedRecovery(error)) return problemOf(Error(ErrorCode::Unavailable, {}));
  if (isKeyReused(error)) {
    return problemOf(error.code, "this Idempotency-Key has been used with another message");
  }
  if (isPartlyDone(error)) {
    return problemOf(error.code,
                     "the request has taken effect, at least in part, and its outcome stays "
                     "unknown: a repeat gets this same answer");
  }
  return problemOf(error.code, isShownToClients(error) ? std::string_view(error.message)
                                                       : formOf(error.code).detail);
}

Response detail::problemOf(const Refusal& refusal) {
  return problem(refusal.status, refusal.detail);
}

Response detail::problemOf(ErrorCode code, std::string_view detail) {
  return problemWith(formOf(code).status, detail, fmt::format(R"(,"code":"{}")", toString(code)));
}

}  // namespace perdure::http
