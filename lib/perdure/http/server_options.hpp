#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "perdure/core/time.hpp"
#include "perdure/http/request.hpp"
#include "perdure/http/response.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/transport/tls_options.hpp"

#pragma GCC visibility push(default)

namespace perdure::http {

/// docs/http.md says what a client sees at each of these.
struct ServerLimits {
  /// The request line and the headers together, in bytes. From 256 bytes to 1 MiB.
  std::size_t head = std::size_t{16} << 10;
  std::size_t body = std::size_t{1} << 20;
  /// The bodies of all requests that are being read or handled.
  std::size_t allBodies = std::size_t{64} << 20;
  /// It is lowered to three quarters of `ulimit -n`, which leaves descriptors for the journal.
  std::size_t connections = 4096;

  /// For a whole head, from its first byte. A new connection has as long to send that byte.
  Duration headTimeout = std::chrono::seconds(10);
  /// For a whole body.
  Duration bodyTimeout = std::chrono::seconds(30);
  /// Between two requests.
  Duration idleTimeout = std::chrono::seconds(75);
  /// For a client to take 64 KiB of what is sent to it.
  Duration writeTimeout = std::chrono::seconds(30);
};

// Every member has an initializer, so that designated ones draw no warning. Append only.
struct ServerOptions {
  /// "host:port" or "unix:PATH". Beyond loopback it needs `tls` and one of `token` and `authorise`,
  /// or else `insecure`.
  std::string listen = "127.0.0.1:8080";
  /// A certificate and its key. With an authority too, each client must show a certificate.
  TlsOptions tls{};
  /// What clients must send as `Authorization: Bearer TOKEN`.
  std::string token{};
  /// Is asked about each request that has passed the other guards, before its body is read.
  /// `fail("reason")` gives a 403, or a 401 if the request has no Authorization.
  std::function<Task<Result<void>>(const Request&)> authorise{};
  bool insecure = false;

  /// The names that requests may have as their Host, beside localhost, IP addresses and the name in
  /// `listen`. "*" is any. With TLS and no names, the certificate is the guard.
  std::vector<std::string> hosts{};
  /// The other origins whose pages may call this server, such as "https://shop.example".
  std::vector<std::string> origins{};

  /// `GET /metrics`, for Prometheus.
  bool metrics = false;
  /// `GET /openapi.json`.
  bool openApi = true;
  /// `GET /healthz` and `GET /readyz`, which need no token.
  bool health = true;
  /// An error from this makes /readyz a 503.
  std::function<Task<Result<void>>()> ready{};

  ServerLimits limits{};
  /// When the system is to stop, /readyz fails and the server goes on for `stopDelay`, so that a
  /// load balancer can notice. Requests under way then get `drainTimeout` to finish. Keep the sum
  /// below `Options::shutdownGrace`.
  Duration stopDelay{};
  Duration drainTimeout = std::chrono::seconds(5);
  /// Of a unix socket's file.
  mode_t socketMode = 0600;
  /// For the response to every well-formed request, such as a Content-Security-Policy.
  Headers headers{};
};

}  // namespace perdure::http

#pragma GCC visibility pop
