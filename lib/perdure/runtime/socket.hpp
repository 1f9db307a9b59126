#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {
class Descriptor;
class SocketState;
}  // namespace detail

/// A connection over TCP, with TCP_NODELAY, or over a unix socket. One task may read while another
/// on the same scheduler writes; a second reader or writer gets `Invalid`. While idle it may move
/// to another scheduler.
///
/// A broken connection gives `Unavailable` and a cancelled call `Cancelled`. A cancelled read loses
/// no bytes. A write that is cancelled part of the way through shuts the connection down.
class Socket {
 public:
  /// For the library. Sockets come from `connect` and `Listener::accept`.
  explicit Socket(std::unique_ptr<detail::Descriptor> descriptor);
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  /// Closes the connection, which ends calls in progress.
  ~Socket();

  /// Waits for at least one byte and gives their number, or 0 once the peer has closed.
  Task<Result<std::size_t>> read(std::span<char> buffer);
  /// Waits until the kernel has taken all of `bytes`, which must stay valid until then.
  Task<Result<void>> write(std::string_view bytes);

  /// Reads a 4-byte big-endian length and that many bytes; gives nothing if the peer closed between
  /// frames. A length over `limit` fails with `TooLarge`. Memory grows only as bytes arrive.
  Task<Result<std::optional<std::string>>> readFrame(std::size_t limit);
  /// Fails with `TooLarge` from 4 GiB.
  Task<Result<void>> writeFrame(std::string payload);

  /// Ends both directions: reads come to the end of the stream and writes fail, also those in
  /// progress. What was written before is still sent.
  void shutdown();
  /// Numeric: "192.0.2.1:80" or "[::1]:80". Both ends of a unix socket give its "unix:PATH".
  std::string peerAddress() const;
  /// The user at the other end. Over TCP it is `NotFound` for a peer on another machine, and
  /// `Stopped` before the peer has accepted the connection and after it has closed it.
  Result<uid_t> peerUser() const;
  /// Makes the connection fail once the peer's machine has answered nothing, or has had no room
  /// for what was written, for `limit`: 1 second to 12 hours. An idle connection is probed. A unix
  /// socket needs no probes, and is left as it is.
  Result<void> keepAlive(Duration limit);

 private:
  const std::shared_ptr<detail::SocketState>& state() const;

  std::shared_ptr<detail::SocketState> state_;
};

/// Connects to "host:port", "[IPv6]:port" or "unix:PATH". Names are resolved on a worker thread.
/// Each address of a name gets `limit` to answer, and the next is tried beside it after 250 ms.
Task<Result<Socket>> connect(std::string address, Duration limit = std::chrono::seconds(10));

}  // namespace perdure

#pragma GCC visibility pop
