// A client's connections to servers.
//
// A server may close a connection that is kept for later. A POST that was then written to it would
// have an unknown outcome for no good reason. So each connection has a task of its own that is
// always reading, and that notices at once. That task belongs to the scheduler and owns the
// connection, so a connection never outlives its system, or a simulated crash.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "perdure/http/client.hpp"
#include "perdure/http/detail/url.hpp"
#include "perdure/http/detail/wire.hpp"
#include "perdure/runtime/detail/timer_wheel.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/transport/detail/stream.hpp"

namespace perdure::http::detail {

class ClientConnection final : Timer {
 public:
  ClientConnection(std::unique_ptr<ByteStream> stream, std::size_t maxBody);

  /// Reads until the connection ends. Spawn it on the scheduler.
  static Task<void> readAll(std::shared_ptr<ClientConnection> self);

  /// Sends one request. Any error is OutcomeUnknown or Cancelled, and closes the connection.
  Task<Result<Response>> exchange(std::string_view request, bool isHead);
  /// Whether any byte has come in answer to the last request.
  bool wasAnswered() const { return answered_; }
  bool isUsable() const { return !closed_; }
  /// Closes it unless it is used within `limit`.
  void keepFor(Duration limit);
  void close();

 private:
  void expired() override { close(); }
  Checked<bool> parse();
  void finish(Result<void> outcome);

  std::unique_ptr<ByteStream> stream_;
  ReadBuffer input_;
  MessageReader reader_;
  Message message_;
  MessageReader::Kind kind_ = MessageReader::Kind::Response;
  bool awaitingResponse_ = false;
  bool writing_ = false;
  bool headRead_ = false;
  bool answered_ = false;
  bool closed_ = false;
  Result<void> outcome_;
  WaitList finished_;
};

/// The connections that one Client has on one scheduler.
class ConnectionPool {
 public:
  /// Null if none is kept.
  std::shared_ptr<ClientConnection> takeIdle(const Url& url);
  void keep(const Url& url, const std::shared_ptr<ClientConnection>& connection,
            const ClientOptions& options);
  /// Unavailable if it fails, or Invalid if the TLS files are no good.
  Task<Result<std::shared_ptr<ClientConnection>>> dial(const Url& url,
                                                       const ClientOptions& options);

 private:
  using Idle = std::vector<std::weak_ptr<ClientConnection>>;

  /// By origin, the most recently used last.
  std::map<std::string, Idle> idle_;
  std::size_t sweepAt_ = 0;
  std::unique_ptr<StreamFactory> plain_ = plainStreams();
  /// Made when it is first needed, since reading the machine's authorities is slow.
  std::unique_ptr<StreamFactory> tls_;
};

}  // namespace perdure::http::detail
