#include "perdure/schedule/detail/fired_times.hpp"

#include <algorithm>
#include <cstddef>

namespace perdure::detail::scheduling {
namespace {

constexpr std::size_t mostSpans = 16;

}  // namespace

bool FiredTimes::contains(Timestamp time) const {
  return std::ranges::any_of(
      spans, [time](const auto& span) { return span.first <= time && time <= span.second; });
}

Timestamp FiredTimes::firstOpen(const Calendar& calendar, Timestamp due) const {
  for (const auto& [first, last] : spans) {
    if (first <= due && due <= last) due = calendar.after(last);
  }
  return due;
}

void FiredTimes::add(const Calendar& calendar, Timestamp due) {
  const auto later =
      std::ranges::find_if(spans, [due](const auto& span) { return span.first > due; });
  if (later != spans.begin() && calendar.after(std::prev(later)->second) == due) {
    std::prev(later)->second = due;
    return;
  }
  const auto added = static_cast<std::size_t>(later - spans.begin());
  spans.insert(later, {due, due});
  if (spans.size() <= mostSpans) return;

  // The narrowest gap closes, which spares that of a far jump. Those nearest to `due` stay open,
  // and so do those after it, unless nothing else is left.
  const bool hasOld = added >= mostSpans / 4;
  const auto gapAfter = [this](std::size_t span) {
    return spans[span + 1].first - spans[span].second;
  };
  std::size_t narrowest = hasOld ? 0 : added + 1;
  for (std::size_t span = narrowest; span < (hasOld ? added / 2 : mostSpans); ++span) {
    if (gapAfter(span) < gapAfter(narrowest)) narrowest = span;
  }
  spans[narrowest].second = spans[narrowest + 1].second;
  spans.erase(spans.begin() + static_cast<std::ptrdiff_t>(narrowest) + 1);
}

}  // namespace perdure::detail::scheduling
