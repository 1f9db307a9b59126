#include "perdure/schedule/detail/run_id.hpp"

#include <date/date.h>
#include <fmt/format.h>

#include <sstream>

#include "perdure/schedule/schedule.hpp"

namespace perdure {
namespace detail::scheduling {

std::string spellTime(Timestamp time) {
  const auto exact = std::chrono::floor<std::chrono::milliseconds>(time);
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  const std::string text = date::format("%FT%T", second);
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
  std::istringstream text(std::string(runId.substr(at + 1)));
  text.imbue(std::locale::classic());
  date::sys_time<std::chrono::milliseconds> due;
  if (!date::from_stream(text, "%FT%TZ", due)) return std::nullopt;
  return due;
}

}  // namespace perdure
