#include "perdure/testkit/detail/sim_world.hpp"

#include <fmt/format.h>

#include <map>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t mostWaitsPerHost = 40;

}  // namespace

// A host's last words go through the network, which knows every host's name.
SimWorld::~SimWorld() {
  for (SimHost& host : hosts_) host.crash();
}

SimHost& SimWorld::addHost(std::string name) {
  return hosts_.emplace_back(clock_, network_, std::move(name));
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
    if (waited > patience.time || clock_.steps() - firstStep >= patience.steps) {
      return stuck(fmt::format("it gave up after {} steps and {} of simulated time",
                               clock_.steps() - firstStep, inSeconds(waited)));
    }
    if (!clock_.step(Activity::idle)) return stuck("nothing more can happen");
  }
  return {};
}

std::string SimWorld::describeWaits() const {
  std::string text;
  for (const SimHost& host : hosts_) {
    std::map<std::string, std::size_t> counts;
    for (const std::string& line : host.describeWaits()) ++counts[printable(line)];
    std::size_t shown = 0;
    for (const auto& [line, count] : counts) {
      if (shown++ == mostWaitsPerHost) {
        text += fmt::format("  {}: and {} more\n", host.name(), counts.size() - mostWaitsPerHost);
        break;
      }
      text += fmt::format("  {}: {}{}\n", host.name(), line, timesOver(count));
    }
  }
  return text;
}

}  // namespace perdure::detail
