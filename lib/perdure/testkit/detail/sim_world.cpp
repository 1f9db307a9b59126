#include "perdure/testkit/detail/sim_world.hpp"

#include <fmt/format.h>

#include <map>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t mostWaitsPerMachine = 40;

}  // namespace

// A crash sends resets through the network, which refers to every machine's name. So all machines
// crash before any is destroyed.
SimWorld::~SimWorld() {
  for (SimMachine& machine : machines_) machine.crash();
}

SimMachine& SimWorld::addMachine(std::string name) {
  return machines_.emplace_back(clock_, network_, std::move(name));
}

Result<void> SimWorld::runUntil(const std::function<bool()>& done) {
  const Duration began = clock_.now();
  const std::uint64_t firstStep = clock_.steps();
  const auto stuck = [&](std::string_view why) {
    return fail(ErrorCode::TimedOut,
                fmt::format("the simulation is stuck: {}\n{}", why, describeWaits()));
  };
  while (!done()) {
    const Duration waited = clock_.now() - began;
    if (waited > limits.time || clock_.steps() - firstStep >= limits.steps) {
      return stuck(fmt::format("it gave up after {} steps and {} of simulated time",
                               clock_.steps() - firstStep, inSeconds(waited)));
    }
    if (!clock_.step(Activity::idle)) return stuck("nothing more can happen");
  }
  return {};
}

std::string SimWorld::describeWaits() const {
  std::string text;
  for (const SimMachine& machine : machines_) {
    std::map<std::string, std::size_t> counts;
    for (const std::string& line : machine.describeWaits()) ++counts[printable(line)];
    std::size_t shown = 0;
    for (const auto& [line, count] : counts) {
      if (shown++ == mostWaitsPerMachine) {
        text +=
            fmt::format("  {}: and {} more\n", machine.name(), counts.size() - mostWaitsPerMachine);
        break;
      }
      text += fmt::format("  {}: {}{}\n", machine.name(), line, timesOver(count));
    }
  }
  return text;
}

}  // namespace perdure::detail
