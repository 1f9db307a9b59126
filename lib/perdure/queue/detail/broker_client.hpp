#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "perdure/queue/client.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::queue::detail {

/// The longest that a client asks the broker to wait, so that it soon notices one that is stuck.
inline constexpr Duration longestPoll = std::chrono::seconds(5);

/// Pauses that double, from none.
class Backoff {
 public:
  Task<void> pause() {
    using namespace std::chrono_literals;
    const auto length = std::exchange(next_, std::clamp<Duration>(2 * next_, 2ms, 500ms));
    if (length > Duration::zero()) co_await sleep(length);
  }

 private:
  Duration next_{};
};

/// Asks one broker through any of several references to it, and moves to the next after a failure.
class BrokerClient {
 public:
  BrokerClient(std::vector<Broker> brokers, ClientOptions options)
      : brokers_(std::move(brokers)), options_(std::move(options)) {}

  const ClientOptions& options() const { return options_; }
  void report(const Error& error) const {
    if (options_.onRetry) options_.onRetry(error);
  }
  void stopReporting() { options_.onRetry = nullptr; }

  /// Repeats `request`, which must outlive the call, until the answer is final. The broker may
  /// hold it for `wait`. `onDoubt` is called after each attempt that failed but may have been
  /// carried out, and may change the request for the next.
  template <class Request>
  Task<Result<ReplyOf<Request>>> ask(const Request* request, Duration wait = {},
                                     std::function<void()> onDoubt = {}) {
    if (brokers_.empty())
      co_return fail(ErrorCode::Invalid, "a queue's client was given no broker");
    const auto limit =
        options_.timeout > Duration::max() - wait ? Duration::max() : options_.timeout + wait;
    for (Backoff backoff;;) {
      const auto index = current_;
      const auto broker = brokers_[index].withTimeout(limit);
      auto reply = co_await broker.ask(*request);
      if (reply) co_return reply;
      const bool again = isTransient<Request>(reply.error().code);
      if (again && current_ == index) current_ = (index + 1) % brokers_.size();
      if (onDoubt && leavesDoubt(reply.error().code)) onDoubt();
      if (!again) co_return reply;
      report(reply.error());
      co_await backoff.pause();
    }
  }

 private:
  static bool leavesDoubt(ErrorCode code) {
    return code == ErrorCode::OutcomeUnknown || code == ErrorCode::TimedOut ||
           code == ErrorCode::Cancelled;
  }

  template <class Request>
  static bool isTransient(ErrorCode code) {
    using enum ErrorCode;
    // A full queue is the Sender's to wait for. NotFound is a node that has yet to expose its
    // broker.
    if (code == Full) return !std::is_same_v<Request, Send>;
    return code == Unavailable || code == OutcomeUnknown || code == TimedOut || code == Stopped ||
           code == Fenced || code == NotFound;
  }

  std::vector<Broker> brokers_;
  ClientOptions options_;
  std::size_t current_ = 0;
};

}  // namespace perdure::queue::detail
