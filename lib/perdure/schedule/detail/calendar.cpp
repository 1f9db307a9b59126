#include "perdure/schedule/detail/calendar.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {
namespace {

constexpr Timestamp firstMoment = std::chrono::sys_days(std::chrono::year(1) / 1 / 1);
constexpr Timestamp lastMoment = std::chrono::sys_days(std::chrono::year(10'000) / 1 / 1);

bool sameName(const std::string& one, const std::string& other) {
  return one.size() == other.size() && ::strcasecmp(one.c_str(), other.c_str()) == 0;
}

struct ZoneName {
  std::string name;
  /// The same, unless the name is an alias.
  std::string zone;
};

/// From tzdata's own list, whose lines include "Z ZONE ..." and "L ZONE ALIAS".
std::vector<ZoneName> readZoneNames() {
  std::vector<ZoneName> names;
  std::ifstream list("/usr/share/zoneinfo/tzdata.zi");
  for (std::string line; std::getline(list, line);) {
    if (!line.starts_with("Z ") && !line.starts_with("L ")) continue;
    std::istringstream words(line.substr(2));
    ZoneName& added = names.emplace_back();
    words >> added.zone >> added.name;
    if (line.front() == 'Z') added.name = added.zone;
  }
  return names;
}

// cctz alone would mind the case, and would take a path, or "localtime", which is another zone on
// each machine.
Result<cctz::time_zone> findZone(const std::string& name) {
  cctz::time_zone zone = cctz::utc_time_zone();
  if (name.empty() || sameName(name, "UTC")) return zone;
  static const std::vector<ZoneName> known = readZoneNames();
  if (known.empty()) {
    return fail(ErrorCode::Invalid,
                fmt::format("the time zone \"{}\" needs the package tzdata", name));
  }
  for (const ZoneName& each : known) {
    if (sameName(each.name, name) && cctz::load_time_zone(each.zone, &zone)) return zone;
  }
  return fail(ErrorCode::Invalid,
              fmt::format("the system's tzdata has no time zone \"{}\": use a name such as "
                          "Europe/Berlin, America/New_York or UTC",
                          name));
}

}  // namespace

Result<Calendar> Calendar::of(const Timing& timing) {
  using std::chrono::milliseconds;
  Calendar calendar;
  if (timing.expression.empty()) {
    if (timing.interval <= Duration() || timing.interval > std::chrono::years(100) ||
        timing.interval % milliseconds(1) != Duration() ||
        timing.offset % milliseconds(1) != Duration() || !timing.zone.empty()) {
      return fail(ErrorCode::Invalid,
                  "a timing needs a cron expression, or else an interval of 1 ms to 100 years in "
                  "whole milliseconds, without a zone");
    }
    calendar.interval_ = std::chrono::floor<milliseconds>(timing.interval);
    calendar.offset_ = std::chrono::floor<milliseconds>(timing.offset);
    return calendar;
  }
  if (timing.interval != Duration() || timing.offset != Duration()) {
    return fail(ErrorCode::Invalid, "a timing has a cron expression or an interval, not both");
  }
  PERDURE_GET(Cron cron, Cron::parse(timing.expression));
  if (!cron.zone.empty() && !timing.zone.empty() && !sameName(cron.zone, timing.zone)) {
    return fail(ErrorCode::Invalid, fmt::format("the timing names two zones, \"{}\" and \"{}\"",
                                                cron.zone, timing.zone));
  }
  PERDURE_GET(calendar.zone_, findZone(cron.zone.empty() ? timing.zone : cron.zone));
  calendar.cron_ = std::move(cron);
  return calendar;
}

Timestamp Calendar::after(Timestamp time) const {
  if (time >= lastMoment) return Timestamp::max();
  time = std::max(time, firstMoment);
  if (cron_) return afterByCron(time);
  const auto past = ((time.time_since_epoch() - offset_) % interval_ + interval_) % interval_;
  return time - past + interval_;
}

// Each local time stands for one moment: the first at which the zone's clocks show it or have
// passed it. In the second pass of a repeated hour those moments lie behind, and are left out.
Timestamp Calendar::afterByCron(Timestamp time) const {
  using std::chrono::local_seconds;
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  const std::chrono::seconds shift(zone_.lookup(second).offset);
  std::optional<local_seconds> local = local_seconds(second.time_since_epoch() + shift);
  while ((local = cron_->after(*local))) {
    const Timestamp moment =
        cctz::convert(cctz::civil_second() + local->time_since_epoch().count(), zone_);
    if (moment > time) return moment;
  }
  return Timestamp::max();
}

// By bisection, since a program may have been down for millions of firings.
Timestamp Calendar::latest(Timestamp first, Timestamp time) const {
  Timestamp found = first;
  for (Timestamp bound = time; after(found) <= time;) {
    const Timestamp middle = found + (bound - found) / 2;
    if (const Timestamp next = after(middle); next <= time) {
      found = next;
    } else {
      bound = middle;
    }
  }
  return found;
}

}  // namespace perdure::detail
