#include "perdure/schedule/detail/run_id.hpp"

#include <cctz/time_zone.h>
#include <fmt/format.h>

#include "perdure/schedule/schedule.hpp"

namespace perdure {
namespace detail::scheduling {

std::string spellTime(Timestamp time) {
  const auto exact = std::chrono::floor<std::chrono::milliseconds>(time);
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  const std::string text = cctz::format("%E4Y-%m-%dT%H:%M:%S", second, cctz::utc_time_zone());
  return exact == second ? text + 'Z' : fmt::format("{}.{:03}Z", text, (exact - second).count());
}

std::string runIdOf(std::string_view schedule, Timestamp due,
                    std::optional<std::uint64_t> trigger) {
  const std::string id = fmt::format("{}@{}", schedule, spellTime(due));
  return trigger ? fmt::format("{}~{}", id, *trigger) : id;
}

}  // namespace detail::scheduling

std::optional<Timestamp> dueTimeOf(std::string_view runId) {
  const std::size_t at = runId.rfind('@');
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view time = runId.substr(at + 1);
  Timestamp due;
  if (!cctz::parse("%Y-%m-%dT%H:%M:%E*SZ", std::string(time.substr(0, time.find('~'))),
                   cctz::utc_time_zone(), &due))
    return std::nullopt;
  return due;
}

}  // namespace perdure
