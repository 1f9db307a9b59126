#pragma once

#include <memory>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/runtime/socket.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure {
namespace detail {
class ListenerState;
}

/// A listening TCP socket. One task accepts at a time; a second gets `Invalid`.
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
  /// Numeric, with the port that was picked: "127.0.0.1:41873" or "[::1]:41873".
  std::string address() const;
  /// Whether it is bound to a loopback address, which other machines cannot reach.
  bool loopbackOnly() const;

 private:
  const std::shared_ptr<detail::ListenerState>& state() const;

  std::shared_ptr<detail::ListenerState> state_;
};

/// Listens on "host:port" or "[IPv6]:port", with SO_REUSEADDR. Port 0 picks a free port. A name
/// stands for the first of its addresses that this machine has.
Task<Result<Listener>> listen(std::string address);

}  // namespace perdure
