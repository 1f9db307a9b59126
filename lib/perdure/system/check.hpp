// The check before a deploy: whether this build can go on from what a journal holds. See
// docs/deploying.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "perdure/persistence/parcel.hpp"
#include "perdure/system/system.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
class ActorChecker;
}  // namespace detail

/// Something stored that this build cannot use.
struct StoreProblem {
  enum class Part : std::uint8_t {
    /// The program hosts no such persistent actor.
    Actor,
    Event,
    Snapshot,
    Timer,
    Delivery,
    /// What `addCheck` found, such as a run that the code no longer matches.
    Replay,
  };

  /// The kind is empty for a spawned actor.
  std::string kind{}, id{};
  Part part = Part::Replay;
  /// The stored name of the type and the name of the step, each empty if there is none.
  std::string type{}, step{};
  std::string reason{};
  /// No work would stop: it is in a run that has ended, in an event that a snapshot covers, or in a
  /// snapshot that the events can replace.
  bool onlyHistory = false;
};

/// One line of printable text.
std::string toString(const StoreProblem& problem);

struct CheckReport {
  std::uint64_t actors = 0, events = 0, snapshots = 0, timers = 0, deliveries = 0;
  /// Those among `deliveries` that go to peers, whose types only the peer's build knows.
  std::uint64_t deliveriesToPeers = 0;
  /// Actors that an `addCheck` has looked at.
  std::uint64_t replays = 0;
  /// All that were found and not accepted.
  std::uint64_t problemCount = 0;
  std::uint64_t acceptedCount = 0;
  /// The first 10 of each kind, part, type and step, and at most 1,000.
  std::vector<StoreProblem> problems;

  bool passed() const { return problemCount == 0; }
};

struct CheckOptions {
  /// Sees every problem, and gives true for one that is known and is not to fail the check.
  std::function<bool(const StoreProblem&)> accept{};
  /// Called after each actor and each MiB or so, with what has been found so far.
  std::function<void(const CheckReport&)> progress{};
};

/// Makes the program's calls of `host`, `spawn` and the like, and does nothing else.
using Hosting = std::function<void(System&)>;

/// Reads all of `options.journal`, which a running program may have open, with the types and the
/// code that `hosting` names. Its system constructs no actor, runs no task, opens no port and
/// writes nothing. It blocks, and fails if the journal is absent or damaged.
Result<CheckReport> checkStore(const Options& options, const Hosting& hosting,
                               const CheckOptions& checkOptions = {});

/// For `main`. Empty unless the arguments have `--check`, `--check JOURNAL` or `--check=JOURNAL`.
/// Then it calls `checkStore`, prints the report, and gives the exit status: 0 if the check passed,
/// and else 1.
[[nodiscard]] std::optional<int> checkIfAsked(int argc, const char* const* argv, Options options,
                                              const Hosting& hosting,
                                              CheckOptions checkOptions = {});

/// One actor, as an `addCheck` sees it.
class ActorCheck {
 public:
  explicit ActorCheck(detail::ActorChecker& checker) : checker_(checker) {}

  std::string_view id() const;
  /// It fills in the kind and the id.
  void report(StoreProblem problem);
  /// Reports it if the destination could not read it.
  void checkParcel(const Parcel& parcel);

 private:
  detail::ActorChecker& checker_;
};

namespace detail {

using StateCheck = std::function<void(const void* state, ActorCheck& actor)>;
void addStateCheck(System& system, std::string_view kind, const StateType* type, StateCheck check);
using MessageCheck = std::function<Result<void>(const Body& message)>;
void addBodyCheck(System& system, std::string_view kind, const ValueType& type, MessageCheck check);

template <class State, class P>
State stateOf(const PersistentActor<State, P>*);

}  // namespace detail

/// Has `checkStore` call `check` with the recovered state of each entity of a kind that is hosted
/// as an `A`. It is for what the state holds in a form of its own. `check` has no outside effect,
/// and an exception from it is a problem. In a system that runs, this call does nothing.
template <class A, class State = decltype(detail::stateOf(static_cast<const A*>(nullptr)))>
void addCheck(System& system, std::string_view kind,
              std::type_identity_t<std::function<void(const State&, ActorCheck&)>> check) {
  detail::addStateCheck(system, kind,
                        detail::Persistence::stateTypeOf(static_cast<const A*>(nullptr)),
                        [check = std::move(check)](const void* state, ActorCheck& actor) {
                          check(*static_cast<const State*>(state), actor);
                        });
}

/// The same for each stored delivery of an `M` to that kind, once it is decoded. An error from
/// `check` is a problem of the sender's.
template <class M>
void addMessageCheck(System& system, std::string_view kind,
                     std::type_identity_t<std::function<Result<void>(const M&)>> check) {
  detail::addBodyCheck(system, kind, detail::valueType<M>,
                       [check = std::move(check)](const detail::Body& message) {
                         return check(detail::valueOf<M>(message));
                       });
}

}  // namespace perdure

#pragma GCC visibility pop
