#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>

#include "perdure/http/routes.hpp"
#include "perdure/http/server_options.hpp"
#include "perdure/runtime/moved.hpp"

#pragma GCC visibility push(default)

namespace perdure::http {

/// `serve` in two steps, for a program that wants to know the port, or that it has one.
class Server {
 public:
  /// Checks the options and the routes, and binds the address. Connections wait until `run`.
  template <class O = ServerOptions>
    requires std::constructible_from<ServerOptions, perdure::detail::Unwrapped<O>>
  static Task<Result<Server>> listen(System& system, O&& options, Routes routes) {
    perdure::detail::guardKept<O>();
    return bind(system, perdure::detail::unwrap(std::forward<O>(options)), std::move(routes));
  }

  /// Numeric, with the port that was picked.
  const std::string& address() const;
  /// Whether no other machine can reach it.
  bool loopbackOnly() const;
  /// As `serve`. Call it once. The task keeps the server.
  Task<Result<void>> run() const;
  /// The same, but it stops when `stop` ends, and not with the system.
  Task<Result<void>> runUntil(Task<void> stop) const;

 private:
  class State;
  explicit Server(std::shared_ptr<State> state) : state_(std::move(state)) {}
  static Task<Result<Server>> bind(System& system, ServerOptions options, Routes routes);

  std::shared_ptr<State> state_;
};

namespace detail {
Task<Result<void>> runOnceListening(System& system, Task<Result<Server>> listening);
}

/// Answers requests on the caller's scheduler until the system is to stop, and then lets those
/// under way finish. Cancelling it ends them at once. A client's faults never make it fail.
template <class O = ServerOptions>
Task<Result<void>> serve(System& system, O&& options, Routes routes) {
  return detail::runOnceListening(
      system, Server::listen(system, std::forward<O>(options), std::move(routes)));
}

}  // namespace perdure::http

#pragma GCC visibility pop
