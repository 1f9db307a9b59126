#include "perdure/projection/status.hpp"

#include <fmt/format.h>

namespace perdure::projection {

std::string toPrometheus(std::span<const Status> projections) {
  std::string text;
  const auto add = [&](std::string_view metric, std::string_view help, auto valueOf) {
    text += fmt::format("# HELP perdure_projection_{0} {1}\n# TYPE perdure_projection_{0} gauge\n",
                        metric, help);
    for (const Status& status : projections) {
      std::string name;
      for (const char each : status.name) {
        if (each == '"' || each == '\\' || each == '\n') name += '\\';
        name += each == '\n' ? 'n' : each;
      }
      const auto line = [&](std::string_view role, const Build& build) {
        text += fmt::format("perdure_projection_{}{{name=\"{}\",build=\"{}\"}} {:d}\n", metric,
                            name, role, valueOf(build));
      };
      line("live", status.live);
      if (status.rebuild) line("rebuild", *status.rebuild);
    }
  };
  const auto isIn = [](Phase phase) {
    return [phase](const Build& build) { return build.phase == phase; };
  };
  add("lag", "Events that it has still to handle.", [](const Build& build) { return build.lag; });
  add("retrying", "1 while it waits to try again.", isIn(Phase::Retrying));
  add("stopped", "1 while a bad event or a lasting error stops it.", isIn(Phase::Stopped));
  add("paused", "1 while it is paused.", isIn(Phase::Paused));
  return text;
}

}  // namespace perdure::projection
