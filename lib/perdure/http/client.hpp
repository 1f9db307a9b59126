#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perdure/actor/detail/protocol.hpp"
#include "perdure/core/time.hpp"
#include "perdure/http/response.hpp"
#include "perdure/transport/tls_options.hpp"

#pragma GCC visibility push(default)

namespace perdure::http {

/// Makes any bytes one segment of a path, or one value of a query.
std::string percentEncode(std::string_view text);

// Every member has an initializer, so that designated ones draw no warning. Append only.
struct ClientOptions {
  /// For all of a call, from looking up the name to the end of the response.
  Duration timeout = std::chrono::seconds(30);
  /// Of a response, in bytes.
  std::size_t maxBody = std::size_t{16} << 20;
  /// How many a GET or a HEAD follows. No other method follows any.
  unsigned redirects = 0;
  /// With an authority, it alone is trusted in place of the machine's. A certificate and its key
  /// are shown to servers that ask for one.
  TlsOptions tls{};
  /// For every request, such as an Authorization.
  Headers headers{};
  /// How long a connection is kept for a later request, and how many are, for each server.
  Duration idleTimeout = std::chrono::seconds(30);
  std::size_t idleConnections = 64;
};

/// What a Client sends.
class ClientRequest {
 public:
  ClientRequest(std::string itsMethod, std::string itsUrl)
      : method(std::move(itsMethod)), url(std::move(itsUrl)) {}

  ClientRequest with(std::string name, std::string value) &&;
  ClientRequest withBody(std::string contentType, std::string bytes) &&;
  template <perdure::detail::Encodable T>
  ClientRequest withJson(const T& value) && {
    return std::move(*this).withBody("application/json", toJson(value));
  }
  /// Adds an `Idempotency-Key`, and sending fails with Invalid unless it is a valid one.
  ClientRequest withKey(std::string_view key) &&;

  std::string method;
  /// Of http or https.
  std::string url;
  Headers headers;
  std::string body;
};

namespace detail {

/// `Response::check`, for a request that had an idempotency key or not.
Result<void> checkCall(const Response& response, bool keyed);
tl::unexpected<Error> unreadableReply(const Error& error);

template <class Reply>
Task<Result<Reply>> replyTo(Task<Result<Response>> sending, bool keyed) {
  PERDURE_TRY(const Response response, co_await sending);
  PERDURE_CHECK(checkCall(response, keyed));
  if constexpr (std::is_void_v<Reply>) {
    co_return {};
  } else {
    Result<Reply> reply = response.json<Reply>();
    if (!reply) co_return unreadableReply(reply.error());
    co_return std::move(reply);
  }
}

}  // namespace detail

/// Calls HTTP/1.1 servers, and keeps its connections for later calls. Copies share those. It may be
/// used from any scheduler, and a task that it has given does not need it to stay.
///
/// After Invalid or Unavailable nothing was sent. After OutcomeUnknown, TimedOut or Cancelled the
/// server may have acted. Only a GET or a HEAD is ever sent a second time.
class Client {
 public:
  Client() : Client(ClientOptions()) {}
  explicit Client(ClientOptions options);

  /// These two give any response, whatever its status.
  Task<Result<Response>> send(ClientRequest request) const;
  Task<Result<Response>> get(std::string url) const {
    return send(ClientRequest("GET", std::move(url)));
  }

  /// POSTs `message` as JSON, with `key` as its `Idempotency-Key` unless that is empty, and gives
  /// the `M::Reply`. A status other than 2xx is an error, as in `Response::check`.
  template <class M>
  Task<Result<ReplyOf<std::remove_cvref_t<M>>>> call(
      std::string url, M&& message, std::optional<std::string_view> key = {}) const {
    perdure::detail::guard<M>();
    ClientRequest request = ClientRequest("POST", std::move(url)).withJson(message);
    return detail::replyTo<ReplyOf<std::remove_cvref_t<M>>>(
        send(key ? std::move(request).withKey(*key) : std::move(request)), key.has_value());
  }

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace perdure::http

#pragma GCC visibility pop
