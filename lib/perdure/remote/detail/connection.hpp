#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/actor/memory_account.hpp"
#include "perdure/remote/detail/frame.hpp"
#include "perdure/remote/detail/hello.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/detail/wait_list.hpp"
#include "perdure/transport/detail/stream.hpp"

namespace perdure::detail {

/// Gets the events of one connection after the handshake. Nothing is called after `ended`.
class ConnectionHandler {
 public:
  virtual ~ConnectionHandler() = default;
  /// The content of one frame. An error closes the connection.
  virtual Result<void> received(std::string_view frame) = 0;
  /// All that was written has been taken for sending, so the backlog is empty.
  virtual void drained() = 0;
  virtual void ended(const Error& why) = 0;
};

/// Frames over one stream, with heartbeats. Confined to a scheduler.
///
/// A connection always reads, however much it has waiting to be sent. If it stopped reading until
/// it could write, two nodes with full buffers would wait for each other for ever. What bounds the
/// memory instead is the window of requests, in Outbound and Inbound.
class Connection {
 public:
  /// `patience` is how long the peer may stay silent, or read nothing.
  Connection(std::unique_ptr<ByteStream> stream, Duration patience);

  ByteStream& stream() { return *stream_; }
  /// The greeting goes out with the next `flush`, or once the connection runs.
  void queueHello(const Hello& hello) { writeHello(out_, hello); }
  Task<Result<void>> flush();
  Task<Result<Hello>> receiveHello();

  /// Reads and writes until it fails or is closed. Stopped means that one end closed it on purpose.
  Task<Error> run();
  /// Before `run`. The handler must outlive that. It is told at once if the connection has closed.
  void begin(ConnectionHandler& handler, Duration peersPatience);
  /// Tells the handler before returning. What is unsent or unread is lost. The first reason stays.
  void close(Error why);
  bool closed() const { return why_.has_value(); }

  /// Starts an item, which is sent with the others of this tick.
  FrameWriter& item() {
    scheduler_.atEndOfTick(wakeWriter_);
    return out_.item();
  }
  /// The bytes that wait behind the write in progress.
  std::size_t backlog() const { return out_.size(); }
  bool sending() const { return writing_ || backlog() != 0; }

 private:
  Task<Result<void>> receive();
  Task<Result<void>> send();
  Task<Result<void>> readLoop();
  Task<Result<void>> writeLoop();
  Task<void> closeAfter(Task<Result<void>> loop);
  void wakeWriter() {
    countBuffers();
    output_.wakeAll();
  }
  void onHeartbeat();
  /// Only bytes that are on their way count. An idle buffer would keep requests out for good.
  void countBuffers() {
    memory_.set(in_.pending().size() + out_.size() + (writing_ ? sending_.size() : 0));
  }

  Scheduler& scheduler_ = Scheduler::here();
  std::unique_ptr<ByteStream> stream_;
  ConnectionHandler* handler_ = nullptr;
  std::optional<Error> why_;
  FrameReader in_;
  FrameWriter out_;
  std::string sending_;
  MemoryAccount memory_;
  WaitList output_;
  MemberJob<Connection, &Connection::wakeWriter> wakeWriter_{*this};
  MemberTimer<Connection, &Connection::onHeartbeat> heartbeat_{*this};
  Duration patience_;
  Duration period_{};
  // Counted in beats, so that a pause of this process is not blamed on the peer.
  Duration silentFor_{};
  Duration stuckFor_{};
  bool writing_ = false;
  bool wrote_ = false;
};

}  // namespace perdure::detail
