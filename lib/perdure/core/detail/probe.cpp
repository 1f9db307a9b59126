#include "perdure/core/detail/probe.hpp"

#include <utility>

namespace perdure::detail {
namespace {

constinit const Probe* newestProbe = nullptr;

}  // namespace

Probe::Probe(std::string_view name) noexcept
    : name_(name), next_(std::exchange(newestProbe, this)) {}

std::map<std::string_view, std::uint64_t> Probe::counts() {
  std::map<std::string_view, std::uint64_t> counts;
  for (const Probe* each = newestProbe; each != nullptr; each = each->next_) {
    counts[each->name_] += each->hits_.load(std::memory_order_relaxed);
  }
  return counts;
}

}  // namespace perdure::detail
