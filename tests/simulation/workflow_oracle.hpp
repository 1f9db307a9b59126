// The world outside the workflows: the provider that their steps call, and all that it has seen.
//
// It knows nothing of the engine's history. A workflow notes each outcome that it gets in a trace,
// and shows that to the provider with each attempt. A step starts only when all that led to it is
// durable, so a trace that has been shown is final: every later one must agree with it, and no step
// whose outcome is in it may run again. The last trace of a run then says which effects the code
// knew of, and which compensations it was owed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "perdure/workflow/run_status.hpp"
#include "simulation/workflow_program.hpp"
#include "simulation/workload.hpp"

namespace perdure::simulated::flows {

struct Observation {
  enum class Kind : std::uint8_t { Value, Error, Cancelled, Registered, Signal, Lost, Other };
  const Operation* operation = nullptr;
  Kind kind = Kind::Other;
  /// A step's or a child's value, an error's code, a signal's token, a time or a random number.
  std::uint64_t value = 0;
  bool operator==(const Observation&) const = default;
};
using Trace = std::vector<Observation>;

/// One thing that a run does to the world: an operation of one round, or its compensation.
struct EffectId {
  /// Steps that each program has around its operations. The last is its oldest compensation.
  static constexpr std::uint32_t finish = 1'000'000;
  static constexpr std::uint32_t audit = 1'000'001;

  std::string run;
  std::uint32_t round = 0;
  std::uint32_t operation = 0;
  bool undoes = false;
  auto operator<=>(const EffectId&) const = default;
  PERDURE_RECORD("flows.effectId", run, round, operation, undoes);
};

/// How often the actors that are called have stored each call.
using StoredCalls = std::map<EffectId, int>;

class Oracle {
 public:
  struct Effect {
    std::uint32_t attempts = 0;
    bool applied = false;
    /// The values that attempts have given. Each differs, so that a repeat shows.
    std::vector<std::uint64_t> values;
    /// When the first and the last attempt began, on a counter.
    std::uint64_t first = 0, last = 0;
  };
  struct Round {
    Trace trace;
    std::map<std::pair<std::uint32_t, bool>, Effect> effects;
  };
  /// By run and round. It is restored along with a disk, which is then as if the node had crashed
  /// at the backup. The keys are not: they must hold through a restore.
  using Memory = std::map<std::string, std::map<std::uint32_t, Round>>;

  explicit Oracle(Trial& trial) : trial_(trial) {}

  /// An attempt or a call begins. `trace` is null for a call, and for an attempt by a node that has
  /// lost the run and cannot know yet. Gives the number of earlier attempts.
  std::uint32_t begin(const EffectId& id, const Trace* trace);
  /// What the code had seen when it asked for an attempt.
  void show(const EffectId& id, const Trace& trace);
  /// Gives the attempt's value.
  std::uint64_t apply(const EffectId& id);
  void bindKey(const EffectId& id, const std::string& key);
  /// Counts the rounds of a run by the keys of their first steps.
  std::uint32_t roundOf(const std::string& run, const std::string& key);

  /// A pause has told the operator that this operation's effect stays, in some round of the run.
  void report(const std::string& run, std::uint32_t operation) {
    reported_.emplace(run, operation);
  }
  /// Whether one has.
  bool isReported(const EffectId& id) const { return reported_.contains({id.run, id.operation}); }
  /// Whether the code has got a value from it.
  bool hasSeen(const EffectId& id);

  /// For a run that has ended and was not killed.
  void checkEnded(const std::string& run, const Program& program, RunState state,
                  const StoredCalls& calls);
  /// For a child that `origin` has awaited, if neither was killed.
  void checkEndedFirst(const std::string& child, const EffectId& origin);
  /// The trace of each round, one after the other.
  Trace traceOf(const std::string& run);

  Memory memory;

 private:
  void checkEffects(const std::string& run, std::uint32_t number, const StoredCalls& calls);
  void checkCompensations(const std::string& run, std::uint32_t number, bool owed,
                          const StoredCalls& calls);
  void expect(bool holds, const EffectId& id, std::string_view promise);

  Trial& trial_;
  std::uint64_t counter_ = 0;
  std::set<std::pair<std::string, std::uint32_t>> reported_;
  std::map<std::string, EffectId> ofKeys_;
  std::map<EffectId, std::string> keys_;
  std::map<std::string, std::vector<std::string>> roundKeys_;
};

}  // namespace perdure::simulated::flows
