#include "perdure/queue/detail/history.hpp"

#include <algorithm>

#include "perdure/queue/detail/self_checks.hpp"

namespace perdure::queue::detail {
namespace {

/// Tuning: smaller segments let compaction delete in finer steps, and make each snapshot longer.
/// The benchmark `queue-depth` has many of them.
constexpr std::uint64_t segmentBytes = 64 << 10;

}  // namespace

void History::append(std::uint64_t live, std::uint64_t other) {
  if (eras.empty() || eras.back().bytes >= segmentBytes) eras.emplace_back();
  auto& segment = eras.back();
  segment.lastEvent = ++lastEvent;
  segment.bytes += live + other;
  segment.live += live;
  written += live + other;
}

void History::release(std::uint64_t event, std::uint64_t bytes) {
  const auto segment = std::partition_point(
      eras.begin(), eras.end(), [&](const HistorySegment& e) { return e.lastEvent < event; });
  audit([&] { return segment != eras.end() && event > trimmed && segment->live >= bytes; },
        "a content is released once, from an event that has not been deleted");
  segment->live -= bytes;
  freed += bytes;
}

void History::trim(std::uint64_t upTo) {
  while (!eras.empty() && eras.front().lastEvent <= upTo) eras.pop_front();
  trimmed = upTo;
}

std::uint64_t History::bytes() const {
  std::uint64_t total = 0;
  for (const auto& segment : eras) total += segment.bytes;
  return total;
}

bool History::hasLiveUpTo(std::uint64_t event) const {
  for (const auto& segment : eras) {
    if (segment.lastEvent > event) break;
    if (segment.live != 0) return true;
  }
  return false;
}

History::Prefix History::bestPrefix() const {
  Prefix best;
  std::uint64_t dead = 0;
  std::uint64_t live = 0;
  for (const auto& segment : eras) {
    if (segment.bytes < segmentBytes) break;
    dead += segment.bytes - segment.live;
    live += segment.live;
    // Receivers may be part of the way through this segment. Copies of its rest would die at once,
    // at the end of the history, where the whole backlog keeps them from being deleted.
    const bool premature = 8 * segment.live > segment.bytes && dead < live + segment.bytes;
    if (!premature && dead > live + best.gain) best = {segment.lastEvent, dead - live};
  }
  return best;
}

}  // namespace perdure::queue::detail
