#include "perdure/queue/detail/history.hpp"

#include <algorithm>

namespace perdure::queue::detail {
namespace {

constexpr std::uint64_t eraBytes = 64 << 10;

}  // namespace

void History::append(std::uint64_t live, std::uint64_t other) {
  if (eras.empty() || eras.back().bytes >= eraBytes) eras.emplace_back();
  auto& era = eras.back();
  era.lastEvent = ++lastEvent;
  era.bytes += live + other;
  era.live += live;
  written += live + other;
}

void History::release(std::uint64_t event, std::uint64_t bytes) {
  auto era = eras.begin();
  if (era->lastEvent < event) {
    era = std::partition_point(era, eras.end(), [&](const Era& e) { return e.lastEvent < event; });
  }
  era->live -= bytes;
  freed += bytes;
}

void History::trim(std::uint64_t upTo) {
  while (!eras.empty() && eras.front().lastEvent <= upTo) eras.pop_front();
  trimmed = upTo;
}

std::uint64_t History::bytes() const {
  std::uint64_t total = 0;
  for (const auto& era : eras) total += era.bytes;
  return total;
}

History::Prefix History::bestPrefix() const {
  Prefix best;
  std::uint64_t dead = 0;
  std::uint64_t live = 0;
  for (const auto& era : eras) {
    if (era.bytes < eraBytes) break;
    dead += era.bytes - era.live;
    live += era.live;
    // Receivers may be part of the way through this era. Copies of its rest would die at once, at
    // the end of the history, where the whole backlog keeps them from being deleted.
    const bool premature = 8 * era.live > era.bytes && dead < live + era.bytes;
    if (!premature && dead > live + best.gain) best = {era.lastEvent, dead - live};
  }
  return best;
}

}  // namespace perdure::queue::detail
