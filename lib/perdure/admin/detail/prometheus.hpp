// Prometheus's text format, for what `toPrometheus(Metrics)` lacks.
#pragma once

#include <span>
#include <string>

#include "perdure/admin/detail/api.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

inline constexpr std::string_view prometheusType = "text/plain; version=0.0.4; charset=utf-8";

/// A broker without a name gets no label for it.
std::string queueMetrics(std::span<const BrokerView> brokers);

/// This node's own metrics, and the cluster's stuck work, queues and projections. It leaves out
/// what does not answer.
Task<std::string> scrape(System& system);

}  // namespace perdure::admin
