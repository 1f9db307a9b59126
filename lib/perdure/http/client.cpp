#include "perdure/http/client.hpp"

#include <fmt/format.h>

#include <mutex>

#include "perdure/core/detail/probe.hpp"
#include "perdure/http/detail/client_connection.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::http {
namespace {

/// One call of `Client::send`, through its redirects.
class Call {
 public:
  Call(const ClientOptions& options, detail::ConnectionPool& pool, ClientRequest request,
       detail::Url url)
      : options_(options), pool_(pool), request_(std::move(request)), url_(std::move(url)) {}

  Task<Result<Response>> run() {
    Result<Response> response = co_await timeout(options_.timeout, follow());
    if (response) co_return response;
    Error& error = response.error();
    if (!sent_ && error.code == ErrorCode::TimedOut) error.code = ErrorCode::Unavailable;
    if (sent_ && (error.code == ErrorCode::Unavailable || error.code == ErrorCode::Invalid)) {
      error.code = ErrorCode::OutcomeUnknown;
    }
    // The path and the query may hold a secret.
    co_return fail(error.code,
                   fmt::format("a {} to {} {}: {}", request_.method, url_.origin(),
                               sent_ ? "may have been handled" : "was not sent", error.message));
  }

 private:
  bool isSafe() const { return request_.method == "GET" || request_.method == "HEAD"; }

  Task<Result<Response>> follow() {
    for (unsigned left = isSafe() ? options_.redirects : 0;; --left) {
      PERDURE_TRY(Response response, co_await sendOnce());
      const int status = response.status;
      const bool redirects = (status >= 301 && status <= 303) || status == 307 || status == 308;
      const std::optional<std::string_view> location = response.header("Location");
      if (left == 0 || !redirects || !location) co_return response;
      Result<detail::Url> next = detail::resolveUrl(url_, *location);
      if (!next || (url_.tls && !next->tls)) co_return response;
      if (next->origin() != url_.origin()) {  // any header may be a credential
        request_.headers.clear();
        request_.body.clear();
      }
      url_ = std::move(*next);
    }
  }

  Task<Result<Response>> sendOnce() {
    std::string bytes;
    detail::writeRequestHead(bytes, request_.method, url_.target, url_.authority(),
                             request_.headers, request_.body.size());
    bytes += request_.body;
    std::shared_ptr<detail::ClientConnection> connection = pool_.takeIdle(url_);
    while (true) {
      const bool reused = connection != nullptr;
      if (!reused) {
        PERDURE_TRY(connection, co_await pool_.dial(url_, options_));
      }
      if (!connection->isUsable()) co_return fail(ErrorCode::Unavailable, "the server hung up");
      sent_ = true;
      Result<Response> response = co_await connection->exchange(bytes, request_.method == "HEAD");
      if (response) pool_.keep(url_, connection, options_);
      if (response || !reused || !isSafe() || connection->wasAnswered() ||
          response.error().code == ErrorCode::Cancelled) {
        co_return response;
      }
      detail::probe<"http: a kept connection closes under a GET, which is sent again">();
      connection = nullptr;
    }
  }

  const ClientOptions& options_;
  detail::ConnectionPool& pool_;
  ClientRequest request_;
  detail::Url url_;
  bool sent_ = false;
};

void addMissing(Headers& headers, const Headers& defaults) {
  const auto given = static_cast<std::ptrdiff_t>(headers.size());
  for (const auto& header : defaults) {
    const auto sameName = [&](const auto& other) {
      return detail::equalsIgnoringCase(other.first, header.first);
    };
    if (std::none_of(headers.begin(), headers.begin() + given, sameName)) headers.push_back(header);
  }
}

}  // namespace

class Client::State {
 public:
  explicit State(ClientOptions options) : options_(std::move(options)) {
    addMissing(options_.headers, {{"User-Agent", "perdure"}});
  }

  static Task<Result<Response>> send(std::shared_ptr<State> self, ClientRequest request) {
    PERDURE_TRY(detail::Url url, detail::parseUrl(request.url));
    addMissing(request.headers, self->options_.headers);
    if (!detail::isToken(request.method) || !detail::areSendable(request.headers, {})) {
      co_return fail(ErrorCode::Invalid,
                     "the method or a header's name is malformed, or a header's value has a line "
                     "break or over 32 KiB");
    }
    for (const auto& [name, value] : request.headers) {
      if (name == "Idempotency-Key" && !detail::parseIdempotencyKey(value)) {
        co_return fail(ErrorCode::Invalid,
                       "an idempotency key is 1 to 255 characters of printable ASCII");
      }
    }
    const std::shared_ptr<detail::ConnectionPool> pool = self->poolHere();
    Call call(self->options_, *pool, std::move(request), std::move(url));
    co_return co_await call.run();
  }

 private:
  std::shared_ptr<detail::ConnectionPool> poolHere() {
    const std::shared_ptr<detail::Port>& here = detail::Scheduler::here().port();
    const std::lock_guard lock(mutex_);
    std::erase_if(pools_, [](const auto& each) { return each.first.expired(); });
    std::shared_ptr<detail::ConnectionPool>& pool = pools_[here];
    if (pool == nullptr) pool = std::make_shared<detail::ConnectionPool>();
    return pool;
  }

  ClientOptions options_;
  std::mutex mutex_;
  /// A port stands for its scheduler, and unlike an address is never mistaken for a later one.
  std::map<std::weak_ptr<detail::Port>, std::shared_ptr<detail::ConnectionPool>, std::owner_less<>>
      pools_;
};

Client::Client(ClientOptions options) : state_(std::make_shared<State>(std::move(options))) {}

Task<Result<Response>> Client::send(ClientRequest request) const {
  return State::send(state_, std::move(request));
}

ClientRequest ClientRequest::with(std::string name, std::string value) && {
  headers.emplace_back(std::move(name), std::move(value));
  return std::move(*this);
}

ClientRequest ClientRequest::withBody(std::string contentType, std::string bytes) && {
  body = std::move(bytes);
  return std::move(*this).with("Content-Type", std::move(contentType));
}

ClientRequest ClientRequest::withKey(std::string_view key) && {
  headers.emplace_back("Idempotency-Key", detail::quoteIdempotencyKey(key));
  return std::move(*this);
}

std::string percentEncode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const char lower = detail::lowerCase(c);
    if ((lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '.' ||
        c == '_' || c == '~') {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

Result<void> detail::checkCall(const Response& response, bool keyed) {
  Result<void> checked = response.check();
  // By the IETF draft, an earlier request with that key is still being handled.
  if (keyed && response.status == 409) checked.error().code = ErrorCode::OutcomeUnknown;
  return checked;
}

tl::unexpected<Error> detail::unreadableReply(const Error& error) {
  return fail(ErrorCode::OutcomeUnknown,
              "the server reported success, but its reply cannot be read: " + error.message);
}

}  // namespace perdure::http
