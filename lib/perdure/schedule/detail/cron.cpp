#include "perdure/schedule/detail/cron.hpp"

namespace perdure::detail {

bool Cron::matches(std::chrono::local_days day) const {
  const std::chrono::year_month_day date(day);
  if (!months[static_cast<unsigned>(date.month())]) return false;
  const auto number = static_cast<unsigned>(date.day());
  const auto last = static_cast<unsigned>((date.year() / date.month() / std::chrono::last).day());
  const unsigned weekday = std::chrono::weekday(day).c_encoding();
  const auto inWeek = [&](unsigned week) { return weekdays[7 * week + weekday]; };

  const bool byNumber = days[number] || (number == last && days[0]);
  const bool byWeekday = inWeek(0) || inWeek((number + 6) / 7) || (number + 7 > last && inWeek(6));
  return eitherDay ? byNumber || byWeekday : byNumber && byWeekday;
}

std::optional<std::chrono::seconds> Cron::timeOfDayFrom(std::chrono::seconds earliest) const {
  constexpr std::int64_t minute = 60;
  constexpr std::int64_t hour = 60 * minute;
  for (std::int64_t time = earliest.count(); time < 24 * hour;) {
    if (!hours[time / hour]) {
      time += hour - time % hour;
    } else if (!minutes[time % hour / minute]) {
      time += minute - time % minute;
    } else if (!seconds[time % minute]) {
      ++time;
    } else {
      return std::chrono::seconds(time);
    }
  }
  return std::nullopt;
}

std::optional<std::chrono::local_seconds> Cron::after(std::chrono::local_seconds time) const {
  // A leap day falls on one weekday every 28 years, and 40 apart around 2100.
  constexpr std::chrono::days longestGap(41 * 366);
  time += std::chrono::seconds(1);
  const auto today = std::chrono::floor<std::chrono::days>(time);
  for (auto day = today; day < today + longestGap; day += std::chrono::days(1)) {
    if (!matches(day)) continue;
    if (const auto found = timeOfDayFrom(day == today ? time - today : std::chrono::seconds())) {
      return day + *found;
    }
  }
  return std::nullopt;
}

}  // namespace perdure::detail
