#include "workflow/rig.hpp"

#include <algorithm>

namespace perdure::test {

Task<Outcome> World::act(std::string name, Attempt attempt, Duration delay) {
  attempts[name].push_back(attempt);
  const auto found = errors.find(name);
  const std::optional<Error> error =
      found != errors.end() ? std::optional(found->second) : std::nullopt;
  const bool refused =
      error && (error->code == ErrorCode::Unavailable || error->code == ErrorCode::Rejected);
  const auto known = std::ranges::find_if(
      keysAndNames, [&](const auto& each) { return each.first == attempt.key; });
  if (known != keysAndNames.end()) CHECK(known->second == name);
  if (known == keysAndNames.end() && !refused) keysAndNames.emplace_back(attempt.key, name);

  mostRunning = std::max(mostRunning, ++running);
  const std::unique_ptr<int, void (*)(int*)> counted(&running, [](int* count) { --*count; });
  if (delay != Duration()) co_await sleep(delay);
  if (error) co_return fail(*error);
  co_return name;
}

std::string World::effects() const {
  std::string text;
  for (const auto& [key, name] : keysAndNames) text += (text.empty() ? "" : " ") + name;
  return text;
}

Flow<Outcome> Script::act(const std::string& name, Duration delay, StepOptions options) {
  const auto callable = [this, name, delay](const Attempt& attempt) {
    return world.act(name, attempt, delay);
  };
  return step(name, callable, options);
}

void Script::undoWith(const std::string& name) {
  compensate(name, [this, name](const Attempt& attempt) { return world.act(name, attempt); });
}

Workflows<Script> hostScript(System& system, World& world) {
  world.system = &system;
  system.host<Adder>("adder");
  return hostWorkflow<Script>(system, "script", world.options, &world);
}

Stage::Stage(CrashTrial& itsTrial, World::Code code, WorkflowOptions options)
    : trial(itsTrial),
      world(code),
      runs((world.options = std::move(options),
            trial.host([this](System& system) { return hostScript(system, world); }))),
      run(runs["r"]) {}

RunState Stage::stateAfter(Duration time) const {
  trial.advance(time);
  return status().state;
}

int Stage::sumOf(const std::string& adder) const {
  return must(trial.blockOn(
      [&](System& system) { return system.entities<Adder>("adder")[adder].ask<GetSum>(); }));
}

void atEveryCommit(World::Code code, const std::function<void(Stage&)>& scenario,
                   const WorkflowOptions& options) {
  const std::size_t trials = crashAfterEveryCommit([&](CrashTrial& trial) {
    INFO(trial.describe());
    Stage stage(trial, code, options);
    scenario(stage);
  });
  CHECK(trials > 2);
}

void withoutCrash(World::Code code, const std::function<void(Stage&)>& scenario,
                  const WorkflowOptions& options) {
  CrashTrial trial;
  Stage stage(trial, code, options);
  scenario(stage);
}

}  // namespace perdure::test
