#include "perdure/workflow/run_status.hpp"

#include <array>

namespace perdure {
namespace {

template <class Enum, std::size_t Count>
std::string_view nameAmong(const std::array<std::string_view, Count>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < Count ? names[index] : "unknown";
}

}  // namespace

std::string_view toString(RunState state) {
  // These are also the keys of the index of runs, and so are stored.
  static constexpr std::array<std::string_view, 6> names{"running",   "waiting", "paused",
                                                         "completed", "failed",  "cancelled"};
  return nameAmong(names, state);
}

std::string_view toString(StepKind kind) {
  static constexpr std::array<std::string_view, 6> names{"step",    "call",  "sleep",
                                                         "receive", "child", "detached child"};
  return nameAmong(names, kind);
}

std::string_view toString(StepState state) {
  static constexpr std::array<std::string_view, 7> names{
      "queued", "running", "waiting", "stuck", "succeeded", "failed", "withdrawn"};
  return nameAmong(names, state);
}

}  // namespace perdure
