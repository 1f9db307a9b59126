#pragma once

#include <algorithm>
#include <string_view>

namespace perdure::queue::detail {

inline constexpr std::size_t maxNameSize = 200;

/// Beanstalk's rule for tubes. It holds for every queue, so that each can be reached by either
/// protocol, and a name needs no quoting in YAML, a metric or an error.
inline bool isQueueName(std::string_view name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("-+/;.$_()").find(c) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= maxNameSize && name.front() != '-' &&
         std::all_of(name.begin(), name.end(), allowed);
}

}  // namespace perdure::queue::detail
