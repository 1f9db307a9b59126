#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure {
namespace detail {
class Descriptor;
class SocketState;
}  // namespace detail

/// A TCP connection, with TCP_NODELAY. One task may read while another on the same scheduler
/// writes; a second reader or writer gets `Invalid`. While idle it may move to another scheduler.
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
  /// Numeric: "192.0.2.1:80" or "[::1]:80".
  std::string peerAddress() const;

 private:
  const std::shared_ptr<detail::SocketState>& state() const;

  std::shared_ptr<detail::SocketState> state_;
};

/// Connects to "host:port" or "[IPv6]:port", trying each of a name's addresses in turn. Names are
/// resolved on a worker thread. It has no time limit of its own: use `timeout`.
Task<Result<Socket>> connect(std::string address);

}  // namespace perdure
