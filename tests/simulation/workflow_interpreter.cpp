#include "simulation/workflow_interpreter.hpp"

#include <memory>
#include <stdexcept>

namespace perdure::simulated::flows {
namespace {

using namespace std::chrono_literals;
using Kind = Operation::Kind;
using Undo = Operation::Undo;

constexpr std::string_view runKind = "flow";
/// Later attempts of an effect are quick and do not fail, so that every run can end.
constexpr std::uint32_t unreliableAttempts = 4;

class Register : public Subject<World, Entries, Messages<Entry, ShowEntries>> {
 public:
  using Subject::Subject;

  Task<Result<void>> handle(Entry entry) {
    trial_.expectUnprompted();
    workload_.oracle.begin(entry.id, nullptr);
    co_await trial_.misbehave();
    if (entry.refused) co_return fail("refused");
    persistAsync(entry);
    co_return {};
  }
  Task<Entries> handle(ShowEntries) { co_return state(); }
};

}  // namespace

World::World(Trial& itsTrial, bool oneNode)
    : trial(itsTrial),
      pace(trial.shared ? Duration(20ms * (1 << trial.below(5))) : 200us * (1 << trial.below(9))),
      oneNode_(oneNode),
      maxRunningSteps_(trial.oneIn(3) ? 1 + trial.below(3) : 1000) {}

void World::host(System& system) {
  running_[&system] = std::make_shared<int>();
  trial.host<Register>(system, "register", this);
  const WorkflowOptions options{.maxRunningSteps = maxRunningSteps_, .retention = Duration::max()};
  system.expose(hostWorkflow<Interpreter>(system, runKind, options, this, &system));
  if (std::ranges::count(trial.kinds, runKind) == 0) trial.kinds.emplace_back(runKind);
}

Workflows<Interpreter> World::runs(System& from, std::uint64_t node) const {
  if (trial.shared) return workflows<Interpreter>(from, runKind);
  const std::string& home = trial.nodes[oneNode_ ? 0 : node % trial.nodes.size()]->name();
  return workflows<Interpreter>(from, home + '/' + std::string(runKind));
}

ActorRef<Messages<Entry, ShowEntries>> World::registerOf(System& from, std::uint64_t number) {
  return trial.entity<Register>(from, "register", number % registers * (oneNode_ ? 3 : 1));
}

const Program& World::programOf(const Job& job) {
  const auto [place, isNew] = programs_.try_emplace({job.seed, job.depth});
  if (isNew && job.seed != 0) place->second = makeProgram(job.seed, {pace, job.depth, oneNode_});
  return place->second;
}

Task<Result<std::uint32_t>> World::greet(std::string run, Job job, Attempt attempt) {
  jobs.try_emplace(run, job);
  trial.expect(job.root.empty() || children.try_emplace(job.origin, run).first->second == run,
               "a child keeps its id");
  const std::uint32_t round = oracle.roundOf(run, attempt.key);
  trial.expect(round < programOf(job).rounds, "each round of a run has keys of its own");
  co_return round;
}

Task<Result<std::uint64_t>> World::attempt(System& system, EffectId id, const Operation* operation,
                                           Trace trace, Attempt attempt) {
  trial.expectUnprompted();
  const std::shared_ptr<int> running = running_.at(&system);
  trial.expect(static_cast<std::size_t>(running.use_count()) - 1 <= maxRunningSteps_,
               "no more steps run at once than the limit allows");
  oracle.bindKey(id, attempt.key);
  if (id.undoes && operation != nullptr && operation->undo == Undo::CoveringStep) {
    oracle.bindKey({id.run, id.round, id.operation}, attempt.coveredKey);
  }
  const bool lost = trial.hasLost(system, runKind, id.run);
  // What led to an attempt is durable, also on such a node, whose next write may even be stored.
  if (lost) oracle.show(id, trace);
  const bool unreliable =
      oracle.begin(id, lost ? nullptr : &trace) < unreliableAttempts && operation != nullptr;
  const auto dawdle = [&] { return sleep(Duration(trial.below(2 * pace.count()))); };

  if (unreliable && trial.oneIn(3)) co_await dawdle();
  if (unreliable && trial.oneIn(5)) co_return fail(ErrorCode::Unavailable, "not done");
  if (unreliable && id.undoes && trial.oneIn(40)) co_return fail("cannot undo it yet");
  if (operation != nullptr && operation->refused && !id.undoes) co_return fail("refused");
  const std::uint64_t value = oracle.apply(id);
  if (unreliable && trial.oneIn(3)) co_await dawdle();
  if (unreliable && trial.oneIn(8)) co_return fail(ErrorCode::TimedOut, "the answer is lost");
  if (unreliable && trial.oneIn(16)) throw std::runtime_error("the client library threw");
  co_return value;
}

Flow<Result<std::uint64_t>> Interpreter::run(Job job) {
  job_ = job;
  const std::unique_ptr<bool, void (*)(bool*)> atEnd(&ended_, [](bool* ended) { *ended = true; });
  const auto greeting = [this](Attempt attempt) {
    return world_.greet(id(), job_, std::move(attempt));
  };
  PERDURE_TRY(round_, co_await step("round", greeting));
  registerUndo(nullptr, EffectId::audit);
  const Program& program = world_.programOf(job);
  PERDURE_CHECK(co_await sequence(&program.operations));
  PERDURE_CHECK(co_await attempting(nullptr, EffectId::finish));
  if (round_ + 1 < program.rounds) co_return continueAsNew(job);
  co_return job.seed;
}

Flow<Result<void>> Interpreter::sequence(const std::vector<Operation>* operations) {
  for (const Operation& each : *operations) {
    try {
      PERDURE_CHECK(co_await perform(&each));
    } catch (const Cancelled&) {
      trace_.push_back({&each, Saw::Cancelled});
      throw;
    }
    const auto time = static_cast<std::uint64_t>(now().time_since_epoch().count());
    trace_.push_back({&each, Saw::Other, time ^ random()});
  }
  co_return {};
}

Flow<Result<void>> Interpreter::perform(const Operation* operation) {
  const Kind kind = operation->kind;
  if (kind == Kind::Fail) co_return fail("the program fails");
  if (kind == Kind::All || kind == Kind::Any) co_return co_await branch(operation);
  if (kind == Kind::BareAny || kind == Kind::BareAll) co_return co_await bare(operation);
  if (kind == Kind::Sleep || kind == Kind::Receive || kind == Kind::ReceiveOrSleep) {
    co_await wait(operation);
    co_return {};
  }
  if (operation->undo == Undo::CoveringStep) registerUndo(operation, operation->number);
  const Result<std::uint64_t> outcome = co_await affect(operation);
  co_return took(operation, outcome);
}

Result<void> Interpreter::took(const Operation* operation, const Result<std::uint64_t>& outcome) {
  // That is how an `all` shows the waits that a cancel has cut short.
  if (!outcome && operation->bare && outcome.error().code == ErrorCode::Cancelled) {
    trace_.push_back({operation, Saw::Cancelled});
    return fail(outcome.error().message);
  }
  if (!outcome) {
    trace_.push_back({operation, Saw::Error, static_cast<std::uint64_t>(outcome.error().code)});
    if (operation->fatal) return fail(outcome.error().message);
    return {};
  }
  trace_.push_back({operation, Saw::Value, *outcome});
  if (operation->undo != Undo::CoveringStep && operation->undo != Undo::None) {
    registerUndo(operation, operation->number);
  }
  return {};
}

Result<void> Interpreter::took(const Operation* operation, const Result<void>& outcome) {
  return took(operation, outcome.map([] { return std::uint64_t{0}; }));
}

Result<void> Interpreter::took(const Operation* operation, const std::optional<Nudge>& nudge) {
  if (nudge) trace_.push_back({operation, Saw::Signal, nudge->token});
  return {};
}

void Interpreter::lost(const std::vector<Operation>& operations) {
  for (const Operation& each : operations) {
    trace_.push_back({&each, Saw::Lost});
    for (const std::vector<Operation>& branch : each.branches) lost(branch);
  }
}

Job Interpreter::jobOfChild(const Operation* operation) const {
  return {operation->seed, job_.depth - 1, job_.root.empty() ? id() : job_.root,
          static_cast<std::uint32_t>(operation->seed % 3), effect(operation->number)};
}

Flow<Result<std::uint64_t>> Interpreter::valued(const Operation* operation) {
  if (operation->kind == Kind::Step) return attempting(operation, operation->number);
  const Job job = jobOfChild(operation);
  return child(operation->name, world_.runs(system_, job.node), job);
}

Flow<Result<void>> Interpreter::called(const Operation* operation) {
  const Entry entry{effect(operation->number), operation->refused};
  return call(operation->name, world_.registerOf(system_, operation->seed), entry);
}

Flow<Result<std::uint64_t>> Interpreter::affect(const Operation* operation) {
  if (operation->kind == Kind::Call) {
    PERDURE_CHECK(co_await called(operation));
    co_return 0;
  }
  if (operation->kind != Kind::DetachedChild) co_return co_await valued(operation);
  const Job job = jobOfChild(operation);
  const Workflows<Interpreter> kind = world_.runs(system_, job.node);
  PERDURE_CHECK(co_await detachedChild(operation->name, kind, job));
  co_return operation->seed;
}

Flow<Result<std::uint64_t>> Interpreter::attempting(const Operation* operation,
                                                    std::uint32_t number) {
  const auto work = [this, operation, number, seen = trace_](Attempt attempt) {
    return world_.attempt(system_, effect(number), operation, seen, std::move(attempt));
  };
  if (operation == nullptr) return step("finish", work);
  return step(operation->name, work, operation->options);
}

template <class A, class B>
Flow<Result<void>> Interpreter::together(const Operation* operation, Flow<A> first,
                                         Flow<B> second) {
  const Operation* left = operation->branches.front().data();
  const Operation* right = operation->branches.back().data();
  try {
    if (operation->kind == Kind::BareAll) {
      const auto both = co_await all(std::move(first), std::move(second));
      const Result<void> outcome = took(left, std::get<0>(both));
      PERDURE_CHECK(took(right, std::get<1>(both)));
      co_return outcome;
    }
    const auto winner = co_await any(std::move(first), std::move(second));
    lost(operation->branches.at(1 - winner.index()));
    co_return winner.index() == 0 ? took(left, std::get<0>(winner))
                                  : took(right, std::get<1>(winner));
  } catch (const Cancelled&) {
    trace_.push_back({left, Saw::Cancelled});
    trace_.push_back({right, Saw::Cancelled});
    throw;
  }
}

template <class A>
Flow<Result<void>> Interpreter::beside(const Operation* operation, Flow<A> first) {
  const Operation* other = operation->branches.back().data();
  if (other->kind == Kind::Sleep) {
    return together(operation, std::move(first), sleepFor(other->length));
  }
  if (other->kind == Kind::Receive) {
    return together(operation, std::move(first), receive<Nudge>(other->length));
  }
  return together(operation, std::move(first), valued(other));
}

Flow<Result<void>> Interpreter::bare(const Operation* operation) {
  for (const std::vector<Operation>& each : operation->branches) {
    if (each.front().undo == Undo::CoveringStep) registerUndo(each.data(), each.front().number);
  }
  const Operation* first = operation->branches.front().data();
  return first->kind == Kind::Call ? beside(operation, called(first))
                                   : beside(operation, valued(first));
}

void Interpreter::registerUndo(const Operation* operation, std::uint32_t number) {
  trace_.push_back({operation, Saw::Registered});
  // A loser is undone while other branches go on, and what those have just seen is not durable yet.
  const auto work = [this, operation, number, seen = trace_.size()](Attempt attempt) {
    Trace durable = trace_;
    if (!ended_) durable.resize(seen);
    return world_.attempt(system_, effect(number, true), operation, durable, std::move(attempt));
  };
  if (operation == nullptr) return compensate("audit", work);
  if (operation->undo == Undo::Call) {
    return compensate<Entry>(operation->undoName, world_.registerOf(system_, operation->seed),
                             effect(number, true));
  }
  const Covers covers{operation->undo == Undo::CoveringStep ? operation->name : std::string_view()};
  compensate(operation->undoName, covers, work, operation->options);
}

Flow<Result<void>> Interpreter::branch(const Operation* operation) {
  const auto& branches = operation->branches;
  if (operation->kind == Kind::Any) {
    const auto first = co_await any(sequence(&branches.front()), sequence(&branches.back()));
    trace_.push_back({operation, Saw::Other, first.index()});
    lost(branches.at(1 - first.index()));
    co_return first.index() == 0 ? std::get<0>(first) : std::get<1>(first);
  }
  std::vector<Flow<Result<void>>> flows;
  flows.reserve(branches.size());
  for (const std::vector<Operation>& each : branches) flows.push_back(sequence(&each));
  const std::vector<Result<void>> outcomes = co_await all(flows);
  for (const Result<void>& outcome : outcomes) PERDURE_CHECK(outcome);
  co_return {};
}

Flow<void> Interpreter::wait(const Operation* operation) {
  const Timestamp before = now();
  std::optional<Nudge> nudge;
  if (operation->kind == Kind::Sleep) {
    co_await sleepFor(operation->length);
  } else if (operation->kind == Kind::Receive) {
    nudge = co_await receive<Nudge>(operation->length);
  } else {
    const auto first = co_await any(receive<Nudge>(), sleepUntil(before + operation->length));
    if (first.index() == 0) nudge = std::get<0>(first);
    world_.trial.expect(nudge || now() >= before + operation->length, "no sleep ends early");
  }
  if (nudge) trace_.push_back({operation, Saw::Signal, nudge->token});
}

}  // namespace perdure::simulated::flows
