#include "simulation/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "simulation/shared_store.hpp"

namespace perdure::simulated {

using namespace std::chrono_literals;

Trial::Trial(std::uint64_t seed) : simulation_(seed) {}

Timestamp Trial::trueTime() const {
  return std::chrono::sys_days(std::chrono::year(2030) / 1 / 1) +
         std::chrono::floor<Timestamp::duration>(simulation_.elapsed());
}

void Trial::expect(bool holds, std::string_view promise) {
  if (holds || violation_) return;
  violation_ = fmt::format("broken: {}\n{}", promise, simulation_.report());
}

Task<void> Trial::misbehave() {
  if (oneIn(6)) co_await sleep(std::chrono::microseconds(below(3000)));
  if (stormy && oneIn(50)) throw std::runtime_error("the handler misbehaves");
}

void Trial::expectUnprompted() {
  expect(!checking, "deliveries and timers arrive without anyone touching their sender");
}

std::size_t Trial::nodeOf(const System& system) const {
  const auto runs = [&](Simulation::Node* node) {
    return node->running() && &node->system() == &system;
  };
  return std::ranges::find_if(nodes, runs) - nodes.begin();
}

bool Trial::hasLost(const System& system, std::string_view kind, std::string_view name) const {
  const std::size_t node = nodeOf(system);
  return store != nullptr && node < nodes.size() &&
         store->ownerOf(kind, name) != nodes[node]->name();
}

std::uint32_t numberOf(std::string_view id) { return std::stoul(std::string(id)); }

bool mayBeStored(ErrorCode code) {
  return code == ErrorCode::OutcomeUnknown || code == ErrorCode::TimedOut ||
         code == ErrorCode::Cancelled;
}

std::uint64_t Requests::begin() {
  answers_.emplace_back();
  return answers_.size();
}

void Requests::answered(std::uint64_t token, const Error* error) {
  answers_[token - 1] = error != nullptr ? fail(*error) : Result<void>();
}

void Requests::check(Trial& trial, std::span<const std::uint64_t> stored) const {
  std::vector<int> counts(answers_.size());
  for (const std::uint64_t token : stored) ++counts.at(token - 1);
  for (std::size_t index = 0; index < counts.size(); ++index) {
    const std::optional<Result<void>>& answer = answers_[index];
    const auto fault = [&](std::string_view what) {
      trial.expect(false, fmt::format("request {} {}", index + 1, what));
    };
    if (counts[index] > 1) fault("took effect more than once");
    if (!answer) continue;
    if (*answer) {
      if (counts[index] == 0) fault("was acknowledged, and is lost");
      continue;
    }
    if (!mayBeStored(answer->error().code) && counts[index] != 0) {
      fault("is stored, though it was answered " + toString(answer->error()));
    }
  }
}

Task<Result<void>> Workload::serve(System&) { co_return {}; }

Task<Result<void>> Workload::operate(System&) { co_return {}; }

std::map<std::string, MakeWorkload>& workloads() {
  static std::map<std::string, MakeWorkload> all;
  return all;
}

}  // namespace perdure::simulated
