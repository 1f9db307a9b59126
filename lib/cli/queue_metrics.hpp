#pragma once

#include <string>

#include "perdure/http/server.hpp"
#include "perdure/queue/queue.hpp"

namespace perdure::cli {

struct MetricsPort {
  std::string address;
  mode_t socketMode = 0;
  bool insecure = false;
};

/// A server that answers only `GET /metrics`.
Task<Result<http::Server>> listenForMetrics(System& system, queue::Broker broker, MetricsPort port);

}  // namespace perdure::cli
