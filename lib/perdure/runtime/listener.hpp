#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/runtime/socket.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {
namespace detail {
class ListenerState;
}

/// A listening socket. One task accepts at a time; a second gets `Invalid`.
class Listener {
 public:
  /// For the library. Listeners come from `listen`.
  explicit Listener(std::unique_ptr<detail::Descriptor> descriptor);
  Listener(Listener&& other) noexcept;
  Listener& operator=(Listener&& other) noexcept;
  /// Stops listening. An `accept` in progress fails with `Stopped`.
  ~Listener();

  /// Waits for a connection. It passes over those that broke while they queued, and while the
  /// process is out of descriptors or memory it tries again every 50 ms, so a server can treat any
  /// error as final. Cancelling it loses no connection.
  Task<Result<Socket>> accept();
  /// Numeric, with the port that was picked: "127.0.0.1:41873" or "[::1]:41873". Or "unix:PATH".
  std::string address() const;
  /// Whether it is bound to a loopback address or a unix socket, which other machines cannot reach.
  bool loopbackOnly() const;
  /// Sets the permissions of a unix socket's file, which start as 0600. Whoever may write to it may
  /// connect. A TCP listener is left as it is.
  Result<void> setMode(mode_t mode);

 private:
  const std::shared_ptr<detail::ListenerState>& state() const;

  std::shared_ptr<detail::ListenerState> state_;
};

/// Listens on "host:port" or "[IPv6]:port", with SO_REUSEADDR. Port 0 picks a free port. A name
/// stands for the first of its addresses that this machine has. An address in use is tried for a
/// second, because a process that was killed holds its own a little longer than it lives.
///
/// "unix:PATH" makes a socket file that only its owner can use, and that goes with the Listener. It
/// replaces the socket file of a dead process, but never that of a live one, or any other file.
Task<Result<Listener>> listen(std::string address);

}  // namespace perdure

#pragma GCC visibility pop
