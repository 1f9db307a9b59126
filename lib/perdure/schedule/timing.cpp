#include "perdure/schedule/timing.hpp"

#include <fmt/format.h>

#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/schedule/detail/calendar.hpp"

namespace perdure {
namespace {

std::string spellDuration(Duration duration) {
  using namespace std::chrono_literals;
  for (const auto& [unit, name] : std::initializer_list<std::pair<Duration, const char*>>{
           {1h, "h"}, {1min, "min"}, {1s, "s"}, {1ms, "ms"}}) {
    if (duration % unit == Duration()) return fmt::format("{}{}", duration / unit, name);
  }
  return fmt::format("{}ns", duration.count());
}

}  // namespace

Timing Timing::every(Duration interval, Duration offset) {
  return {.interval = interval, .offset = offset};
}

Timing Timing::cron(std::string expression, std::string zone) {
  return {.expression = std::move(expression), .zone = std::move(zone)};
}

Result<Timestamp> Timing::nextAfter(Timestamp time) const {
  PERDURE_GET(const detail::Calendar calendar, detail::Calendar::of(*this));
  return calendar.after(time);
}

std::string toString(const Timing& timing) {
  if (!timing.expression.empty()) {
    return timing.zone.empty() ? timing.expression : timing.expression + " in " + timing.zone;
  }
  const std::string text = "every " + spellDuration(timing.interval);
  return timing.offset == Duration() ? text : text + ", offset by " + spellDuration(timing.offset);
}

}  // namespace perdure
