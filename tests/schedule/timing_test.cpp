#include "perdure/schedule/detail/calendar.hpp"
#include "perdure/schedule/detail/run_id.hpp"
#include "perdure/schedule/schedule.hpp"
#include "support/catch.hpp"

namespace perdure::test::timing {
namespace {

using namespace std::chrono_literals;
using Times = std::vector<std::string>;

Timestamp at(const std::string& text) { return dueTimeOf('@' + text + 'Z').value(); }

/// In UTC. 1 January 2030 is a Tuesday.
Times firings(const Timing& timing, std::size_t count,
              const std::string& from = "2030-01-01T00:00:00") {
  Times times;
  for (Timestamp time = at(from); times.size() < count;) {
    time = must(timing.nextAfter(time));
    times.push_back(detail::scheduling::spellTime(time));
    times.back().pop_back();
  }
  return times;
}

Times days(const std::string& expression, std::size_t count) {
  Times times = firings(Timing::cron(expression), count);
  for (std::string& time : times) time.resize(10);
  return times;
}

TEST_CASE("an interval fires on its multiples, whenever it is asked") {
  CHECK(firings(Timing::every(90min), 2, "2030-01-01T00:10:00") ==
        Times{"2030-01-01T01:30:00", "2030-01-01T03:00:00"});
  CHECK(firings(Timing::every(24h, 2h), 2) == Times{"2030-01-01T02:00:00", "2030-01-02T02:00:00"});
  CHECK(firings(Timing::every(1s, -250ms), 1) == Times{"2030-01-01T00:00:00.750"});
  CHECK(Timing::every(1s).nextAfter(Timestamp::max()) == Timestamp::max());
  for (const Duration interval : std::vector<Duration>{0s, -1s, 1500us, Duration::max()}) {
    CHECK(
        failsWith(Timing::every(interval).nextAfter({}), ErrorCode::Invalid, "1 ms to 100 years"));
  }
}

TEST_CASE("each field of a cron expression means what it does in cron") {
  CHECK(firings(Timing::cron("*/20 22-1 * * *"), 4, "2030-01-01T01:10:00") ==
        Times{"2030-01-01T01:20:00", "2030-01-01T01:40:00", "2030-01-01T22:00:00",
              "2030-01-01T22:20:00"});
  CHECK(firings(Timing::cron("15/30 * * * * *"), 3) ==
        Times{"2030-01-01T00:00:15", "2030-01-01T00:00:45", "2030-01-01T00:01:15"});
  CHECK(days("0 9 * * FRI-MON", 5) ==
        Times{"2030-01-04", "2030-01-05", "2030-01-06", "2030-01-07", "2030-01-11"});
  CHECK(days("0 9 31 * *", 2) == Times{"2030-01-31", "2030-03-31"});
  CHECK(days("0 9 L * *", 2) == Times{"2030-01-31", "2030-02-28"});
  CHECK(days("0 9 29 feb *", 2) == Times{"2032-02-29", "2036-02-29"});
  CHECK(days("0 9 * * mon#2,5L", 3) == Times{"2030-01-14", "2030-01-25", "2030-02-11"});
  // Either of two restricted days matches, but both must if one begins with a star.
  CHECK(days("0 9 2 * fri", 3) == Times{"2030-01-02", "2030-01-04", "2030-01-11"});
  CHECK(days("0 9 */2 * fri", 2) == Times{"2030-01-11", "2030-01-25"});
}

TEST_CASE("the ways in which people write one cron expression agree") {
  const auto [plain, typed] = GENERATE(table<std::string, std::string>({
      {"0 9 * * 1-5", "00 09 * * Mon-Fri"},
      {"0 9 * * 1-5", "0 9 ? * MONDAY-friday"},
      {"0 9 * * 1-5", "0 9 * * mon, tues, wed,thurs ,fri"},
      {"0 9 * * 1-5",
       "\xEF\xBB\xBF  0\t9\xC2\xA0* * 1\xE2\x80\x93"
       "5\r\n"},
      {"0 9 * * 1-5", "\"0 9 * * 1-5\"  # on working days"},
      {"0 9 * * 1-5", "0 0 9 ? * MON-FRI"},
      {"0 9 * * 1-5", "0 0 9 * * 1-5"},
      {"0 9 * * 0", "0 9 * * 7"},
      {"0 9 * * 0,6", "0 9 * * 6-7"},
      {"0 9 * * 0,6", "0 9 * * sat-sun"},
      {"0 9 * * *", "0 9 * * 0-7"},
      {"0 9 1 1,9,12 *", "0 9 1 Sept,dec-JAN *"},
      {"0 * * * *", "*/60 * * * *"},
      {"0 * * * *", "@hourly"},
      {"0 0 * * *", " @Daily\n"},
      {"0 0 * * 0", "@weekly"},
      {"0 0 1 * *", "@monthly"},
      {"0 0 1 1 *", "@annually"},
      {"0 0 * * *", "CRON_TZ=asia/tokyo 0 9 * * *"},
  }));
  CAPTURE(typed);
  CHECK(firings(Timing::cron(typed), 10) == firings(Timing::cron(plain), 10));
}

TEST_CASE("a cron expression that is wrong or ambiguous is refused with its cause") {
  const auto [typed, cause] = GENERATE(table<std::string, std::string>({
      {"", "needs a cron expression"},
      {" ", "has 0"},
      {"* * * *", "five fields"},
      {"0 0 12 * * ? 2030", "has 7"},
      {"0 2 * * * /usr/bin/backup", "day of the week"},
      {"60 * * * *", "the minute is 0 to 59, not \"60\""},
      {"0 24 * * *", "the hour is 0 to 23"},
      {"0 0 0 * *", "the day of the month is 1 to 31"},
      {"0 0 15W * *", "not \"15w\""},
      {"0 0 * ju *", "a name such as feb"},
      {"0 0 * * 8", "the day of the week is 0 to 7"},
      {"0 0 * * mon#6", "1 to 5"},
      {"1,,2 * * * *", "not \"\""},
      {"-1 * * * *", "the minute"},
      {"99999999999999999999 * * * *", "the minute"},
      {"*/0 * * * *", "a step of the minute"},
      {"*/90 * * * *", "Timing::every"},
      {"@every 5m", "Timing::every"},
      {"@reboot", "@daily"},
      {"0 0 30 2 *", "no date matches"},
      {"0 0 12 ? * 2", "as names"},
      {"0 12 * * ? *", "no year"},
      {"TZ=Mars/Olympus @daily", "no time zone \"Mars/Olympus\""},
      {"TZ=localtime @daily", "no time zone"},
      {std::string(1001, '*'), "up to 1000 bytes"},
  }));
  CAPTURE(typed);
  CHECK(failsWith(Timing::cron(typed).nextAfter({}), ErrorCode::Invalid, cause));
}

TEST_CASE("a timing cannot name two zones") {
  CHECK(failsWith(Timing::cron("TZ=Asia/Tokyo @daily", "UTC").nextAfter({}), ErrorCode::Invalid,
                  "two zones"));
}

TEST_CASE("a local time that daylight saving skips or repeats fires once") {
  const Timing berlin = Timing::cron("30 2 * * *", "Europe/Berlin");
  CHECK(firings(berlin, 3, "2024-03-30T00:00:00") ==
        Times{"2024-03-30T01:30:00", "2024-03-31T01:00:00", "2024-04-01T00:30:00"});
  CHECK(firings(berlin, 3, "2024-10-26T00:00:00") ==
        Times{"2024-10-26T00:30:00", "2024-10-27T00:30:00", "2024-10-28T01:30:00"});
  CHECK(firings(berlin, 1, "2024-10-27T01:10:00") == Times{"2024-10-28T01:30:00"});

  const Timing often = Timing::cron("*/30 * * * *", "America/New_York");
  CHECK(firings(often, 3, "2024-03-10T06:00:00") ==
        Times{"2024-03-10T06:30:00", "2024-03-10T07:00:00", "2024-03-10T07:30:00"});
  CHECK(firings(often, 2, "2024-11-03T05:00:00") ==
        Times{"2024-11-03T05:30:00", "2024-11-03T07:00:00"});

  // Past the last change that the zone's file lists.
  CHECK(firings(berlin, 1, "2045-07-01T00:00:00") == Times{"2045-07-01T00:30:00"});

  // Santiago skips midnight, and Lord Howe half an hour.
  CHECK(firings(Timing::cron("@daily", "America/Santiago"), 2, "2024-09-07T12:00:00") ==
        Times{"2024-09-08T04:00:00", "2024-09-09T03:00:00"});
  CHECK(firings(Timing::cron("15 2 * * *", "Australia/Lord_Howe"), 2, "2024-10-05T00:00:00") ==
        Times{"2024-10-05T15:30:00", "2024-10-06T15:15:00"});
}

TEST_CASE("the latest firing is the one that counting them all would find") {
  for (const Timing& timing : {Timing::every(7h), Timing::cron("5,6 2 * * sun", "Europe/Berlin")}) {
    const auto calendar = must(detail::Calendar::of(timing));
    const Timestamp first = calendar.after(at("2024-03-01T00:00:00"));
    Timestamp previous = first;
    for (int count = 0; count < 30; ++count) {
      const Timestamp next = calendar.after(previous);
      CHECK(calendar.latest(first, next - 1us) == previous);
      CHECK(calendar.latest(first, next) == next);
      previous = next;
    }
  }
}

}  // namespace
}  // namespace perdure::test::timing
