#include "perdure/http/detail/request_metrics.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/text.hpp"

namespace perdure::http::detail {
namespace {

std::string labelsOf(const Route* route) {
  if (route == nullptr) return R"(method="",route="")";
  std::string pattern;
  for (const char c : printable(route->pattern)) {
    if (c == '"' || c == '\\') pattern += '\\';
    pattern += c;
  }
  return fmt::format(R"(method="{}",route="{}")", route->method, pattern);
}

std::string metricHeading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP perdure_http_{0} {2}\n# TYPE perdure_http_{0} {1}\n", name, type,
                     help);
}

}  // namespace

void RequestMetrics::record(const RouteTable::Entry* route, int status, Duration took) {
  const std::size_t index = route == nullptr ? 0 : route->index + 1;
  if (index >= routes_.size()) routes_.resize(index + 1);
  OfRoute& counts = routes_[index];
  const double seconds = std::chrono::duration<double>(took).count();
  ++counts.statuses[status];
  ++counts.buckets[static_cast<std::size_t>(std::ranges::lower_bound(bounds, seconds) -
                                            bounds.begin())];
  counts.seconds += seconds;
}

std::string RequestMetrics::toPrometheus(const RouteTable& routes) const {
  std::string requests = metricHeading("requests_total", "counter", "Responses, by status.");
  std::string latency = metricHeading("request_duration_seconds", "histogram",
                                      "From a request's head until its response is ready.");
  for (std::size_t index = 0; index < routes_.size(); ++index) {
    const OfRoute& counts = routes_[index];
    if (counts.statuses.empty()) continue;
    const std::string labels = labelsOf(index == 0 ? nullptr : &routes.entries()[index - 1]->route);
    for (const auto& [status, count] : counts.statuses) {
      requests += fmt::format("perdure_http_requests_total{{{},status=\"{}\"}} {}\n", labels,
                              status, count);
    }
    std::uint64_t total = 0;
    for (std::size_t bucket = 0; bucket < counts.buckets.size(); ++bucket) {
      total += counts.buckets[bucket];
      latency +=
          fmt::format("perdure_http_request_duration_seconds_bucket{{{},le=\"{}\"}} {}\n", labels,
                      bucket < bounds.size() ? fmt::to_string(bounds[bucket]) : "+Inf", total);
    }
    latency += fmt::format(
        "perdure_http_request_duration_seconds_sum{{{0}}} {1}\n"
        "perdure_http_request_duration_seconds_count{{{0}}} {2}\n",
        labels, counts.seconds, total);
  }
  return requests + latency + metricHeading("connections", "gauge", "Open HTTP connections.") +
         fmt::format("perdure_http_connections {}\n", connections) +
         metricHeading("body_bytes", "gauge", "The bodies of the requests under way.") +
         fmt::format("perdure_http_body_bytes {}\n", bodyBytes);
}

}  // namespace perdure::http::detail
