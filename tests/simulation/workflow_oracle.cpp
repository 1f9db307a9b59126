#include "simulation/workflow_oracle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace perdure::simulated::flows {
namespace {

using Saw = Observation::Kind;

/// Null if the trace has none of that kind for the operation.
const Observation* find(const Trace& trace, std::uint32_t operation, Saw kind) {
  const auto found = std::ranges::find_if(trace, [&](const Observation& each) {
    return each.operation != nullptr && each.operation->number == operation && each.kind == kind;
  });
  return found != trace.end() ? &*found : nullptr;
}

int timesStored(const StoredCalls& calls, const EffectId& id) {
  const auto found = calls.find(id);
  return found != calls.end() ? found->second : 0;
}

std::string spell(const EffectId& id) {
  return fmt::format("run {}, round {}, {}operation {}", id.run, id.round,
                     id.undoes ? "the compensation of " : "", id.operation);
}

}  // namespace

void Oracle::expect(bool holds, const EffectId& id, std::string_view promise) {
  if (holds) return;
  std::string trace;
  for (const Observation& each : memory[id.run][id.round].trace) {
    constexpr std::array names{"gave",     "failed", "cancelled", "registered",
                               "received", "lost",   "saw"};
    trace += fmt::format(" [{} {} {}]", each.operation != nullptr ? each.operation->number : 0,
                         names.at(static_cast<std::size_t>(each.kind)), each.value);
  }
  trial_.expect(false, fmt::format("{}\n{}; its trace:{}", promise, spell(id), trace));
}

void Oracle::bindKey(const EffectId& id, const std::string& key) {
  expect(ofKeys_.try_emplace(key, id).first->second == id, id, "two effects never share a key");
  expect(keys_.try_emplace(id, key).first->second == key, id, "an effect keeps its key");
}

std::uint32_t Oracle::roundOf(const std::string& run, const std::string& key) {
  std::vector<std::string>& keys = roundKeys_[run];
  const auto round = static_cast<std::uint32_t>(std::ranges::find(keys, key) - keys.begin());
  if (round == keys.size()) keys.push_back(key);
  bindKey({run, round, 0}, key);
  return round;
}

void Oracle::show(const EffectId& id, const Trace& trace) {
  Trace& known = memory[id.run][id.round].trace;
  const auto [ours, theirs] = std::ranges::mismatch(known, trace);
  expect(ours == known.end() || theirs == trace.end(), id,
         fmt::format("every replay sees the same, but entry {} differs", ours - known.begin()));
  if (trace.size() > known.size()) known = trace;
}

std::uint32_t Oracle::begin(const EffectId& id, const Trace* trace) {
  trial_.simulation().note("the provider or an actor hears of " + spell(id));
  Round& round = memory[id.run][id.round];
  Effect& effect = round.effects[{id.operation, id.undoes}];
  if (effect.first == 0) effect.first = ++counter_;
  if (trace != nullptr) {
    effect.last = ++counter_;
    show(id, *trace);
    const bool ended =
        std::ranges::any_of(std::array{Saw::Value, Saw::Error, Saw::Cancelled, Saw::Lost},
                            [&](Saw kind) { return find(round.trace, id.operation, kind); });
    expect(id.undoes || !ended, id, "a step never runs again once its outcome is stored");
    expect(memory[id.run].rbegin()->first == id.round, id, "no step runs after continueAsNew");
  }
  return effect.attempts++;
}

std::uint64_t Oracle::apply(const EffectId& id) {
  Effect& effect = memory[id.run][id.round].effects[{id.operation, id.undoes}];
  effect.applied = true;
  return effect.values.emplace_back(++counter_);
}

bool Oracle::hasSeen(const EffectId& id) {
  return find(memory[id.run][id.round].trace, id.operation, Saw::Value) != nullptr;
}

Trace Oracle::traceOf(const std::string& run) {
  Trace all;
  for (const auto& [number, round] : memory[run]) {
    all.insert(all.end(), round.trace.begin(), round.trace.end());
  }
  return all;
}

void Oracle::checkEnded(const std::string& run, const Program& program, RunState state,
                        const StoredCalls& calls) {
  const auto& rounds = memory[run];
  expect(state != RunState::Completed || rounds.size() == program.rounds, {run},
         "a run that completes has done each of its rounds");
  for (const auto& [number, round] : rounds) {
    const bool compensated = round.effects.contains({EffectId::audit, true});
    const bool finished = round.effects.contains({EffectId::finish, false});
    const bool last = number == rounds.rbegin()->first;
    const EffectId id{run, number};
    expect(!compensated || (last && state != RunState::Completed), id,
           "only a run that fails or is cancelled compensates");
    // One that is cancelled as it continues as new may end before its next round has shown itself.
    const bool between = finished && state == RunState::Cancelled && number + 1 < program.rounds;
    expect(compensated || (finished && (!last || state == RunState::Completed)) || between, id,
           "a run either finishes or compensates");
    checkEffects(run, number, calls);
    checkCompensations(run, number, compensated, calls);
  }
}

void Oracle::checkEndedFirst(const std::string& child, const EffectId& origin) {
  std::uint64_t childEnded = 0;
  for (const auto& [number, round] : memory[child]) {
    for (const auto& [key, effect] : round.effects) childEnded = std::max(childEnded, effect.last);
  }
  const Round& parent = memory[origin.run][origin.round];
  for (const auto& [key, effect] : parent.effects) {
    // A loser of `any` is undone while the run goes on.
    if (find(parent.trace, key.first, Saw::Lost) != nullptr) continue;
    expect((!key.second && key.first != EffectId::finish) || effect.first > childEnded, origin,
           "a child ends before its parent finishes or compensates");
  }
}

void Oracle::checkEffects(const std::string& run, std::uint32_t number, const StoredCalls& calls) {
  const Round& round = memory[run][number];
  for (const auto& [key, effect] : round.effects) {
    const auto [operation, undoes] = key;
    if (undoes || operation >= EffectId::finish) continue;
    const EffectId id{run, number, operation};
    const Observation* value = find(round.trace, operation, Saw::Value);
    const Observation* error = find(round.trace, operation, Saw::Error);
    const bool warned =
        error != nullptr && error->value == static_cast<std::uint64_t>(ErrorCode::OutcomeUnknown);
    const auto undo = round.effects.find({operation, true});
    const bool undone = undo != round.effects.end() && undo->second.applied;
    expect(!effect.applied || value != nullptr || warned || undone || isReported(id), id,
           "no effect is abandoned unseen");
    expect(timesStored(calls, id) == 0 || value != nullptr || isReported(id), id,
           "no call is abandoned unseen");
  }
  for (const Observation& each : round.trace) {
    if (each.kind != Saw::Value) continue;
    const EffectId id{run, number, each.operation->number};
    if (each.operation->kind == Operation::Kind::Call) {
      expect(timesStored(calls, id) == 1, id, "a call that is confirmed has taken effect once");
    } else if (each.operation->kind == Operation::Kind::Step) {
      const auto effect = round.effects.find({id.operation, false});
      expect(effect != round.effects.end() &&
                 std::ranges::count(effect->second.values, each.value) == 1,
             id, "a step gives what one of its own attempts gave");
    }
  }
}

void Oracle::checkCompensations(const std::string& run, std::uint32_t number, bool owed,
                                const StoredCalls& calls) {
  const Round& round = memory[run][number];
  std::uint64_t newerEnded = 0;
  for (const Observation& each : std::views::reverse(round.trace)) {
    if (each.kind != Saw::Registered) continue;
    const EffectId id{run, number,
                      each.operation != nullptr ? each.operation->number : EffectId::audit, true};
    const auto effect = round.effects.find({id.operation, true});
    const bool ran = effect != round.effects.end();
    const bool covers = each.operation != nullptr &&
                        each.operation->undo == Operation::Undo::CoveringStep &&
                        find(round.trace, id.operation, Saw::Cancelled) != nullptr;
    const bool lost = find(round.trace, id.operation, Saw::Lost) != nullptr;
    // The cover of a bare loser is not the loser's own. `checkEffects` says when it has to run.
    if (!owed && (!lost || (each.operation->bare && !ran))) {
      expect(!ran || covers, id, "a run that goes on undoes only what it has given up");
      continue;
    }
    const bool called = each.operation != nullptr && each.operation->undo == Operation::Undo::Call;
    expect(ran && (called ? timesStored(calls, id) == 1 : effect->second.applied), id,
           "each compensation that was registered takes effect, and a call once");
    if (lost) {
      const auto finish = round.effects.find({EffectId::finish, false});
      expect(!ran || finish == round.effects.end() || each.operation->bare ||
                 effect->second.first < finish->second.first,
             id, "a loser is undone before the code goes on");
      continue;
    }
    // Code that has finished undoes what it gave up at once, and a cancel may come after that.
    if (!ran || (covers && round.effects.contains({EffectId::finish, false}))) continue;
    expect(effect->second.first > newerEnded, id, "compensations run one by one, newest first");
    newerEnded = std::max(effect->second.first, effect->second.last);
  }
  for (const auto& [key, effect] : round.effects) {
    expect(!key.second || key.first == EffectId::audit ||
               find(round.trace, key.first, Saw::Registered) != nullptr,
           {run, number, key.first, true}, "only a compensation that was registered runs");
  }
}

}  // namespace perdure::simulated::flows
