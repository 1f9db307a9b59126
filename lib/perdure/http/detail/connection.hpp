// One connection of a server. It reads a request, has the Service answer it, and reads the next.
//
// A client must not hold a connection by being slow. So one timer runs whenever the connection
// waits for the client, and it is started when the phase changes, not when bytes arrive.
#pragma once

#include <memory>

#include "perdure/http/detail/output.hpp"
#include "perdure/http/detail/service.hpp"
#include "perdure/http/detail/wire.hpp"

namespace perdure::http::detail {

class Connection;

/// What a server's connections share, beside the Service.
class Connections {
 public:
  /// From now on each connection closes after the response that it owes.
  void drain();
  /// Makes room by closing a connection that has long been waiting for a request, if there is one.
  bool closeLongestIdle();

 private:
  friend class Connection;
  std::string_view date();

  /// Those that wait for a request or for the rest of its head, the longest first.
  List<Connection, Connections> waiting_;
  bool draining_ = false;
  WaitList drainBegun_;
  std::chrono::sys_seconds dateSecond_;
  std::string date_;
};

class Connection final : public ListHook<Connections>, Timer, BodyWriter {
 public:
  Connection(Service& service, Connections& all, std::unique_ptr<ByteStream> stream);
  ~Connection();

  /// Never fails. A connection that is not `admitted` only gets a 503.
  static Task<Result<void>> run(std::unique_ptr<Connection> self, bool admitted);

 private:
  friend class Connections;
  enum class Phase { New, Idle, Head, Body, Busy };

  Task<void> serveRequests();
  /// Gives whether the connection goes on.
  Task<bool> answer();
  Task<std::optional<Response>> readBody();
  Task<bool> receive();
  bool send(Response& response, bool keepAlive);
  Task<void> turnAway(Refusal refusal);
  Task<void> linger();
  Task<void> discardInput();

  Task<void> streamBody(Response& response);
  Task<bool> produce(Response& response);
  Task<void> keepEventsAlive();
  Task<void> untilEventsMustEnd();
  Task<Result<void>> write(std::string bytes) override;

  void enter(Phase phase, Duration limit);
  void awaitHead();
  void expired() override;
  bool chargeBody();
  void releaseBody();

  Service& service_;
  const ServerLimits& limits_;
  Connections& all_;
  std::unique_ptr<ByteStream> stream_;
  ReadBuffer input_;
  MessageReader reader_;
  Output output_;
  Request request_;
  Message& message_;
  Phase phase_ = Phase::Busy;
  Duration waitingSince_{};
  /// This connection's part of `RequestMetrics::bodyBytes`.
  std::size_t charged_ = 0;
};

}  // namespace perdure::http::detail
