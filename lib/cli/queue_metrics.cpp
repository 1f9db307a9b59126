// Just enough HTTP for Prometheus: one request to a connection.
#include <fmt/format.h>

#include <array>

#include "cli/queue.hpp"

namespace perdure::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t maxRequestSize = 8192;
constexpr std::size_t maxScrapes = 32;
constexpr Duration scrapeLimit = 10s;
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

std::string httpResponse(std::string_view status, std::string_view body) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, body.size(), body);
}

Task<Result<void>> answerScrape(System& system, queue::Broker broker, Socket socket) {
  std::array<char, maxRequestSize> buffer{};
  std::string_view request;
  while (request.find("\r\n\r\n") == std::string_view::npos) {
    if (request.size() == buffer.size()) co_return {};
    PERDURE_TRY(const auto size, co_await socket.read(std::span(buffer).subspan(request.size())));
    if (size == 0) co_return {};
    request = {buffer.data(), request.size() + size};
  }
  auto response = httpResponse("404 Not Found", "Only GET /metrics is served.\n");
  if (request.starts_with("GET /metrics ") || request.starts_with("GET /metrics?")) {
    const auto stats = co_await broker.ask<queue::GetStats>();
    response = httpResponse("200 OK", toPrometheus(system.metrics()) + queueMetrics(stats));
  }
  co_return co_await socket.write(response);
}

Task<Result<void>> scrape(Task<Result<void>> answer, std::size_t* scrapes) {
  [[maybe_unused]] const auto concernsTheClient = co_await timeout(scrapeLimit, std::move(answer));
  --*scrapes;
  co_return {};
}

}  // namespace

Task<Result<void>> serveMetrics(System& system, queue::Broker broker, Listener listener) {
  std::size_t scrapes = 0;
  TaskGroup tasks;
  for (;;) {
    PERDURE_TRY(auto socket, co_await listener.accept());
    if (scrapes == maxScrapes) continue;
    ++scrapes;
    tasks.spawn(
        scrape(answerScrape(system, broker.withTimeout(statsLimit), std::move(socket)), &scrapes));
  }
}

}  // namespace perdure::cli
