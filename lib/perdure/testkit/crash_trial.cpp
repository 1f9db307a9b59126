#include "perdure/testkit/crash_trial.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"

namespace perdure {
namespace {

/// An answer whose write is durable arrives within this time.
constexpr Duration answerTime = std::chrono::milliseconds(50);

Task<Result<void>> hostOn(const std::function<void(System&)>& hosting, System& system) {
  hosting(system);
  co_return {};
}

}  // namespace

struct CrashTrial::Parts {
  Parts(std::uint64_t seed, std::uint64_t fatalCommit, bool fatalCommitLands)
      : commit(fatalCommit), lands(fatalCommitLands), simulation(seed) {}

  detail::SimWorld& world() { return detail::SimulationParts::of(simulation).world; }

  /// Gives the commit's fate if the node is to crash with it.
  std::optional<detail::CommitFate> atCommit() {
    if (++commits != commit) return std::nullopt;
    if (!awaitsUnrepeatable) {
      crashed = true;
      return lands ? detail::CommitFate::Ok : detail::CommitFate::UnknownNotLanded;
    }
    // The request's write may be in this commit. If so it is answered, and else it is never stored.
    node->holdCommits();
    holds = true;
    return std::nullopt;
  }

  /// From 1; 0 for no crash.
  const std::uint64_t commit;
  const bool lands;
  std::uint64_t commits = 0;
  bool awaitsUnrepeatable = false;
  bool holds = false;
  bool crashed = false;
  std::function<void(System&)> hosting;
  Simulation simulation;
  Simulation::Node* node = nullptr;
};

CrashTrial::CrashTrial(std::uint64_t seed, std::uint64_t commit, bool lands)
    : parts_(std::make_unique<Parts>(seed, commit, lands)) {
  parts_->world().limits.time = std::chrono::years(10);
}

CrashTrial::~CrashTrial() = default;

bool CrashTrial::crashed() const { return parts_->crashed; }
Simulation& CrashTrial::simulation() { return parts_->simulation; }

std::string CrashTrial::describe() const {
  if (parts_->commit == 0) return "the trial with no crash";
  return fmt::format("the trial with a crash {} commit {}", parts_->lands ? "after" : "before",
                     parts_->commit);
}

Simulation::Node& CrashTrial::node() {
  if (parts_->node == nullptr) throw std::logic_error("this trial has no node: call host first");
  return *parts_->node;
}

void CrashTrial::startNode(std::function<void(System&)> hosting) {
  Parts& parts = *parts_;
  if (parts.node != nullptr) throw std::logic_error("a trial has one node: call host once");
  parts.hosting = std::move(hosting);
  parts.simulation.note(describe());
  parts.node = &detail::SimulationParts::of(parts.simulation)
                    .declareNode("node", {}, [&parts](System& system) {
                      return hostOn(parts.hosting, system);
                    });
  detail::SimNode& inside = detail::SimulationParts::of(*parts.node);
  inside.machine().promiseSteadyWallClock();
  inside.atAwaitedCommit = [&parts] { return parts.atCommit(); };
  parts.node->restart();
  if (const auto& hosted = parts.node->appResult()) valueOrThrow(*hosted);
}

void CrashTrial::stopNode() { node().crash(); }

Result<bool> CrashTrial::await(const std::function<bool()>& answered, bool repeatable) {
  Parts& parts = *parts_;
  parts.awaitsUnrepeatable = !repeatable;
  const Result<void> ran =
      parts.simulation.runUntil([&] { return !node().running() || parts.holds || answered(); });
  parts.awaitsUnrepeatable = false;
  PERDURE_DO(ran);
  if (std::exchange(parts.holds, false)) {
    const Duration horizon = parts.simulation.elapsed() + answerTime;
    while (!answered() && parts.world().clock().step(horizon)) {
    }
    const bool stored = answered();
    parts.crashed = true;
    node().restart();
    return stored;
  }
  // The crash itself may be a step behind the commit that it follows.
  parts.simulation.advance({});
  if (node().running()) return true;
  node().restart();
  return !repeatable && answered();
}

void CrashTrial::advance(Duration duration) {
  detail::SimClock& clock = parts_->world().clock();
  const Duration end = clock.now() + duration;
  while (clock.step(end)) {
    if (!node().running()) node().restart();
  }
  clock.runTo(end);
}

std::size_t crashAfterEveryCommit(const std::function<void(CrashTrial&)>& scenario,
                                  std::uint64_t seed) {
  std::size_t trials = 0;
  const auto crashes = [&](std::uint64_t commit, bool lands) {
    CrashTrial trial(seed, commit, lands);
    ++trials;
    scenario(trial);
    return trial.crashed();
  };
  crashes(0, true);
  for (std::uint64_t commit = 1; crashes(commit, true); ++commit) crashes(commit, false);
  return trials;
}

}  // namespace perdure
