#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/http/detail/message.hpp"
#include "perdure/json/json.hpp"

#pragma GCC visibility push(default)

namespace perdure {
class System;
}

namespace perdure::http {

namespace detail {
class Service;
}

/// What a server has received. It lasts until its response has been made, a streamed body included,
/// so a handler may take it by reference.
class Request {
 public:
  Request(System& system, std::string peerAddress)
      : system_(&system), peerAddress_(std::move(peerAddress)) {}

  std::string_view method() const { return message_[message_.method]; }
  /// As it was sent: percent-encoded, and without the query.
  std::string_view path() const;
  /// The pattern that matched, such as "/account/{id}/deposit". Empty if none did.
  std::string_view route() const { return route_; }
  /// The percent-decoded value of `{name}`. Throws std::invalid_argument if the pattern has none.
  const std::string& parameter(std::string_view name) const;

  /// These three give the first with that name. Only a header's name may be in any case.
  std::optional<std::string> query(std::string_view name) const;
  std::optional<std::string_view> header(std::string_view name) const {
    return message_.header(name);
  }
  std::optional<std::string_view> cookie(std::string_view name) const;

  const std::string& body() const { return message_.body; }
  /// Invalid unless the body is a `T` and is declared as JSON. If the handler returns that error,
  /// the client gets a 400 or a 415 that names the cause.
  template <perdure::detail::Encodable T>
  Result<T> json(UnknownFields unknown = UnknownFields::Refuse) const {
    std::string converted;
    const Result<std::string_view> text = jsonText(detail::schemaOf<T>(), converted);
    if (!text) return fail(text.error());
    Result<T> value = fromJson<T>(*text, unknown);
    if (!value) return blameClient({400, std::move(value).error().message});
    return value;
  }
  /// The `Idempotency-Key`, without its quotes. A malformed one fails as in `json`.
  Result<std::optional<std::string>> idempotencyKey() const;

  /// As `Socket::peerAddress`. Behind a proxy it is the proxy's.
  const std::string& peerAddress() const { return peerAddress_; }
  System& system() const { return *system_; }

 private:
  friend class detail::Service;

  Result<std::string_view> jsonText(const detail::Schema& type, std::string& converted) const;
  tl::unexpected<Error> blameClient(detail::Refusal refusal) const;

  System* system_;
  std::string peerAddress_;
  detail::Message message_;
  std::string_view route_;
  std::vector<std::pair<std::string_view, std::string>> parameters_;
  /// The last error that this request's own faults caused, which is therefore safe to show.
  mutable std::optional<detail::Refusal> refusal_;
};

}  // namespace perdure::http

#pragma GCC visibility pop
