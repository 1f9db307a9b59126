#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "perdure/core/time.hpp"
#include "perdure/http/detail/route_table.hpp"

namespace perdure::http::detail {

/// A server's counts. They go by route and never by path, so clients cannot add series.
class RequestMetrics {
 public:
  /// `route` is null if none matched.
  void record(const RouteTable::Entry* route, int status, Duration took);
  std::string toPrometheus(const RouteTable& routes) const;

  std::size_t connections = 0;
  /// Of the requests that are being read or handled.
  std::size_t bodyBytes = 0;

 private:
  /// The upper bounds of the histogram's buckets, in seconds.
  static constexpr std::array bounds{0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                     0.05,   0.1,     0.25,   0.5,   1.0,    2.5,   5.0,  10.0};
  struct OfRoute {
    std::map<int, std::uint64_t> statuses;
    std::array<std::uint64_t, bounds.size() + 1> buckets{};
    double seconds = 0;
  };

  /// The first is for requests without a route.
  std::vector<OfRoute> routes_;
};

}  // namespace perdure::http::detail
