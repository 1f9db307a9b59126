#include "cli/queue_metrics.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/prometheus.hpp"

namespace perdure::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t maxScrapes = 32;
/// The system's metrics are wanted most when the broker does not answer.
constexpr Duration statsLimit = 2s;

Task<http::Response> scrape(System& system, queue::Broker broker) {
  const auto stats = co_await broker.withTimeout(statsLimit).ask<queue::GetStats>();
  const admin::BrokerView view{{}, stats.value_or(queue::Stats()), stats ? "" : "no answer"};
  co_return http::Response(200, std::string(admin::prometheusType),
                           toPrometheus(system.metrics()) + admin::queueMetrics({&view, 1}));
}

}  // namespace

Task<Result<http::Server>> listenForMetrics(System& system, queue::Broker broker,
                                            MetricsPort port) {
  http::Routes routes;
  routes.get("/metrics",
             [broker](const http::Request& request) { return scrape(request.system(), broker); });
  // The check of the address follows, in the command's own words.
  const http::ServerOptions options{.listen = port.address,
                                    .insecure = true,
                                    .hosts = {"*"},
                                    .openApi = false,
                                    .health = false,
                                    .limits = {.connections = maxScrapes},
                                    .socketMode = port.socketMode};
  PERDURE_TRY(auto server, co_await http::Server::listen(system, options, std::move(routes)));
  if (server.loopbackOnly() || port.insecure) co_return server;
  co_return fail(
      ErrorCode::Invalid,
      fmt::format("metrics are served without authentication, and other machines can reach {}: "
                  "use a loopback address, or pass --insecure",
                  server.address()));
}

}  // namespace perdure::cli
