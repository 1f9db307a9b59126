#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/http/detail/message.hpp"
#include "perdure/json/json.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure::http {

/// Names and values, in order. A name may repeat.
using Headers = std::vector<std::pair<std::string, std::string>>;

/// Where a streamed response writes its body, on the server's scheduler.
class BodyWriter {
 public:
  /// Sends `bytes`, and waits while the client is behind. Unavailable once the client has gone.
  virtual Task<Result<void>> write(std::string bytes) = 0;
  /// Sends one server-sent event. Line breaks in `data` are kept; those in `name` and `id`, which
  /// may be empty, become spaces.
  Task<Result<void>> event(std::string_view name, std::string_view data, std::string_view id = {});

 protected:
  ~BodyWriter() = default;
};

/// Writes a streamed body. It is cancelled when the client goes. If it fails, the connection is
/// cut, so that the client does not take a part of the body for all of it.
using BodyProducer = std::function<Task<Result<void>>(BodyWriter&)>;

/// What a handler returns, and what a Client receives.
class Response {
 public:
  explicit Response(int itsStatus = 200, std::string itsContentType = {}, std::string itsBody = {})
      : status(itsStatus), contentType(std::move(itsContentType)), body(std::move(itsBody)) {}

  /// Adds a header. One with a line break makes the response a 500. The server frames the body
  /// itself, and so leaves out Content-Length, Transfer-Encoding and Connection.
  Response with(std::string name, std::string value) && {
    headers.emplace_back(std::move(name), std::move(value));
    return std::move(*this);
  }
  /// The first with that name, in any case.
  std::optional<std::string_view> header(std::string_view name) const;

  /// Invalid unless the body is a `T`. By default a server may have added fields.
  template <perdure::detail::Encodable T>
  Result<T> json(UnknownFields unknown = UnknownFields::Ignore) const {
    std::string converted;
    const Result<std::string_view> text = jsonText(converted);
    if (!text) return fail(text.error());
    return fromJson<T>(*text, unknown);
  }
  /// Success for a 2xx, and otherwise the error that says whether to try again: see docs/http.md.
  Result<void> check() const;

  int status;
  std::string contentType;
  std::string body;
  Headers headers;
  /// If set, it writes the body in place of `body`.
  BodyProducer producer;

 private:
  Result<std::string_view> jsonText(std::string& converted) const;
};

Response text(std::string body, int status = 200);
template <perdure::detail::Encodable T>
Response json(const T& value, int status = 200) {
  return Response(status, "application/json", toJson(value));
}
/// An `application/problem+json` (RFC 9457). The client sees `detail`.
Response problem(int status, std::string_view detail);

/// A body of unknown length. The connection closes after it.
Response stream(std::string contentType, BodyProducer producer);
/// Server-sent events. The server adds a comment every 15 s, which keeps proxies from closing the
/// connection, and ends the stream when it stops.
Response events(BodyProducer producer);

}  // namespace perdure::http

#pragma GCC visibility pop
