// Accepts connections, and drains them when the system is to stop.
#include "perdure/http/server.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include "perdure/core/detail/probe.hpp"
#include "perdure/http/detail/connection.hpp"
#include "perdure/runtime/runtime.hpp"

namespace perdure::http {
namespace {

/// Connections over the limit that are being told so. Any further one is just closed.
constexpr std::size_t maxTurnedAway = 64;

std::size_t allowedByDescriptors(std::size_t wanted) {
  rlimit descriptors{};
  if (getrlimit(RLIMIT_NOFILE, &descriptors) != 0) return wanted;
  return std::min<rlim_t>(wanted, descriptors.rlim_cur / 4 * 3);
}

bool usesTls(const ServerOptions& options) {
  const auto& [certificate, key, authority] = options.tls;
  return !certificate.empty() || !key.empty() || !authority.empty();
}

Result<void> checkReach(const ServerOptions& options, const Listener& listener) {
  const bool guarded = usesTls(options) && (!options.token.empty() || options.authorise);
  if (listener.loopbackOnly() || guarded || options.insecure) return {};
  return fail(
      ErrorCode::Invalid,
      fmt::format("other machines can reach HTTP on {}: give ServerOptions `tls` and "
                  "either `token` or `authorise`, use a loopback address, or set `insecure`",
                  listener.address()));
}

Result<std::unique_ptr<detail::StreamFactory>> serverStreams(System& system,
                                                             const ServerOptions& options) {
  if (!usesTls(options)) return detail::plainStreams();
  return detail::webTlsStreams(
      options.tls, detail::Side::Acceptor,
      [&system](std::string_view text) { system.log(LogLevel::Warning, text); });
}

}  // namespace

class Server::State {
 public:
  State(std::unique_ptr<detail::Service> service, Listener listener,
        std::unique_ptr<detail::StreamFactory> streams)
      : address(listener.address()),
        loopbackOnly(listener.loopbackOnly()),
        service_(std::move(service)),
        listener_(std::move(listener)),
        streams_(std::move(streams)),
        limit_(allowedByDescriptors(service_->options().limits.connections)) {}

  static Task<Result<void>> run(std::shared_ptr<State> self, Task<void> stop) {
    if (std::exchange(self->started_, true)) {
      co_return fail(ErrorCode::Invalid, "this server has been run already");
    }
    System& system = self->service_->system();
    auto first = co_await whenAny(self->serveConnections(), self->drainAfter(std::move(stop)));
    if (first.index() == 0) co_return std::get<0>(std::move(first));
    system.log(LogLevel::Warning, "HTTP requests were cut off at ServerOptions::drainTimeout");
    co_return {};
  }

  Task<void> stopRequested() { co_await service_->system().stopRequested(); }

  const std::string address;
  const bool loopbackOnly;

 private:
  /// Ends when the time for draining is over.
  Task<void> drainAfter(Task<void> stop) {
    co_await stop;
    service_->noteStopping();
    co_await sleep(service_->options().stopDelay);
    listener_.reset();
    connections_.drain();
    co_await sleep(service_->options().drainTimeout);
  }

  /// Ends when the listener has gone and the last connection has closed.
  Task<Result<void>> serveConnections() {
    TaskGroup tasks;
    while (listener_) {
      Result<Socket> socket = co_await listener_->accept();
      if (!socket && !listener_) break;
      if (!socket) {
        tasks.cancel();
        [[maybe_unused]] const Result<void> ended = co_await tasks.join();
        co_return fail(std::move(socket).error());
      }
      const std::size_t open = service_->metrics().connections;
      if (open >= limit_ + maxTurnedAway) continue;
      const bool admitted = open < limit_ || connections_.closeLongestIdle();
      if (!admitted) detail::probe<"http: a connection over the limit is turned away">();
      tasks.spawn(detail::Connection::run(
          std::make_unique<detail::Connection>(
              *service_, connections_, streams_->wrap(std::move(*socket), detail::Side::Acceptor)),
          admitted));
    }
    co_return co_await tasks.join();
  }

  std::unique_ptr<detail::Service> service_;
  std::optional<Listener> listener_;
  std::unique_ptr<detail::StreamFactory> streams_;
  std::size_t limit_;
  detail::Connections connections_;
  bool started_ = false;
};

Task<Result<Server>> Server::bind(System& system, ServerOptions options, Routes routes) {
  PERDURE_TRY(auto streams, serverStreams(system, options));
  PERDURE_TRY(Listener listener, co_await perdure::listen(options.listen));
  PERDURE_CHECK(checkReach(options, listener));
  PERDURE_CHECK(listener.setMode(options.socketMode));
  PERDURE_TRY(auto service, detail::Service::make(system, std::move(options), std::move(routes),
                                                  listener.loopbackOnly()));
  co_return Server(
      std::make_shared<State>(std::move(service), std::move(listener), std::move(streams)));
}

const std::string& Server::address() const { return state_->address; }

bool Server::loopbackOnly() const { return state_->loopbackOnly; }

Task<Result<void>> Server::run() const { return runUntil(state_->stopRequested()); }

Task<Result<void>> Server::runUntil(Task<void> stop) const {
  return State::run(state_, std::move(stop));
}

Task<Result<void>> detail::runOnceListening(System& system, Task<Result<Server>> listening) {
  PERDURE_TRY(const Server server, co_await listening);
  system.log(LogLevel::Info, "serving HTTP on " + server.address());
  co_return co_await server.run();
}

}  // namespace perdure::http
