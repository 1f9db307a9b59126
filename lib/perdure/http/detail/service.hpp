#pragma once

#include <memory>

#include "perdure/http/detail/guards.hpp"
#include "perdure/http/detail/request_metrics.hpp"
#include "perdure/http/detail/route_table.hpp"
#include "perdure/http/routes.hpp"

namespace perdure::http::detail {

/// Decides the response to each request of one server, with no I/O. On that server's scheduler.
class Service {
 public:
  /// What becomes of a request, as far as its head tells.
  struct Admission {
    const RouteTable::Entry* route = nullptr;
    /// If set, it is the answer, and the body is not wanted.
    std::optional<Response> response{};
    /// The origin to name in the response, if the request is from a page of one that is listed.
    std::string_view listedOrigin{};
  };

  static Result<std::unique_ptr<Service>> make(System& system, ServerOptions options, Routes routes,
                                               bool loopbackOnly);
  Service(System& system, ServerOptions options, bool loopbackOnly);

  System& system() const { return system_; }
  const ServerOptions& options() const { return options_; }
  RequestMetrics& metrics() { return metrics_; }
  void noteStopping() { stopping_ = true; }

  static Message& messageOf(Request& request) { return request.message_; }

  /// Runs the guards and finds the route.
  Admission admit(Request& request);
  /// Then, if this is so, `authorise` may replace the admission's response.
  bool asksHook(const Admission& admission) const;
  Task<void> authorise(const Request& request, Admission& admission);
  /// Runs the route's handler. Whatever that does, the response can be sent.
  Task<Response> respond(const Request& request, const Route& route);

 private:
  Result<void> addRoutes(Routes routes);
  Task<Response> readiness();
  Checked<void> checkHead(Message& request, Admission& admission);
  Response failureOf(const Request& request, const Error& error) const;

  System& system_;
  ServerOptions options_;
  Guards guards_;
  RouteTable routes_;
  RequestMetrics metrics_;
  bool stopping_ = false;
};

}  // namespace perdure::http::detail
