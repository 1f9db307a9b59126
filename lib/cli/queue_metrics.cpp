#include "cli/queue_metrics.hpp"

#include <fmt/format.h>

namespace perdure::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t maxScrapes = 32;
/// The system's metrics are wanted most when the broker does not answer.
constexpr Duration statsLimit = 2s;

std::string gaugeHeading(std::string_view name, std::string_view help) {
  return fmt::format("# HELP perdure_queue_{0} {1}\n# TYPE perdure_queue_{0} gauge\n", name, help);
}

// A queue's name holds nothing that a label would have to escape.
std::string queueMetrics(const Result<queue::Stats>& stats) {
  auto text = gaugeHeading("up", "Whether the broker answers.") +
              fmt::format("perdure_queue_up {:d}\n", stats.has_value());
  if (!stats) return text;
  auto messages = gaugeHeading("messages", "Messages in a queue, by state.");
  auto bytes = gaugeHeading("size_bytes", "The bodies and keys of a queue's messages.");
  auto receivers = gaugeHeading("waiting_receivers", "Receivers that wait for a message.");
  for (const auto& q : stats->queues) {
    for (const auto& [state, count] : {std::pair{"ready", q.ready},
                                       {"blocked", q.blocked},
                                       {"delayed", q.delayed},
                                       {"in_flight", q.inFlight},
                                       {"dead", q.dead}}) {
      messages += fmt::format("perdure_queue_messages{{queue=\"{}\",state=\"{}\"}} {}\n", q.name,
                              state, count);
    }
    bytes += fmt::format("perdure_queue_size_bytes{{queue=\"{}\"}} {}\n", q.name, q.bytes);
    receivers += fmt::format("perdure_queue_waiting_receivers{{queue=\"{}\"}} {}\n", q.name,
                             q.waitingReceivers);
  }
  return text + messages + bytes + receivers +
         gaugeHeading("history_bytes", "About how much of the journal the broker's events take.") +
         fmt::format("perdure_queue_history_bytes {}\n", stats->historyBytes) +
         gaugeHeading("compaction_failing", "Whether the broker cannot delete its history.") +
         fmt::format("perdure_queue_compaction_failing {:d}\n", !stats->compactionError.empty());
}

Task<http::Response> scrape(System& system, queue::Broker broker) {
  const auto stats = co_await broker.withTimeout(statsLimit).ask<queue::GetStats>();
  co_return http::Response(200, "text/plain; version=0.0.4; charset=utf-8",
                           toPrometheus(system.metrics()) + queueMetrics(stats));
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
