// Random workflows are started, signalled, cancelled and killed, by clients and by a schedule.
//
// workflow_oracle.hpp judges their effects. This file judges what the clients were told: each run
// ends, as its cancels and its parent's say, and gets each signal once and in order. In the
// workload "workflow-restores" the node that has the runs is also restored from a backup.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "perdure/schedule/schedule.hpp"
#include "simulation/workflow_interpreter.hpp"

namespace perdure::simulated::flows {
namespace {

using namespace std::chrono_literals;
using Saw = Observation::Kind;

/// One call of a client, on a counter.
struct Request {
  std::uint64_t sent = 0;
  /// 0 if it was not acknowledged, or if a restore has undone that.
  std::uint64_t acknowledged = 0;
  bool refused = false;
};

struct Root {
  std::string id;
  Job job;
  /// A signal's token is its position.
  std::deque<Request> starts{}, signals{}, cancels{}, kills{};
};

bool anyAcknowledged(const std::deque<Request>& requests) {
  return std::ranges::any_of(requests, &Request::acknowledged);
}
bool anyPossible(const std::deque<Request>& requests) {
  return !std::ranges::all_of(requests, &Request::refused);
}

/// Whether that operation has no cover, and is in a BareAny with another effect that has none.
bool racesAnEffect(const std::vector<Operation>& operations, std::uint32_t number) {
  const auto stays = [](const Operation& each) {
    return each.kind != Operation::Kind::Sleep && each.kind != Operation::Kind::Receive &&
           each.undo != Operation::Undo::CoveringStep;
  };
  return std::ranges::any_of(operations, [&](const Operation& each) {
    if (each.kind != Operation::Kind::BareAny) {
      return std::ranges::any_of(each.branches,
                                 [&](const auto& branch) { return racesAnEffect(branch, number); });
    }
    const Operation& left = each.branches.front().front();
    const Operation& right = each.branches.back().front();
    return (left.number == number || right.number == number) && stays(left) && stays(right);
  });
}

class RandomWorkflows : public Workload {
 public:
  explicit RandomWorkflows(Trial& itsTrial, bool restores = false)
      : Workload(itsTrial), restores_(restores) {}

  /// A clock that is days ahead would set timers for which the trial cannot wait. `intervene` makes
  /// smaller jumps.
  Faults faults() const override { return {.clock = false}; }
  void adjust(Options& options) override {
    options.log = [this](LogLevel, std::string_view line) { readLog(line); };
  }
  void host(System& system) override;
  Task<Result<void>> serve(System& system) override;
  Task<void> act(System& system) override;
  void intervene() override;
  Task<Result<void>> check(System& system) override;

 private:
  struct Copy {
    Simulation::Backup backup;
    Oracle::Memory memory;
    std::uint64_t taken = 0;
  };
  using Statuses = std::map<std::string, RunStatus>;

  Run<Interpreter> runOf(System& system, const std::string& id, const Job& job) {
    return Run<Interpreter>(world_.runs(system, job.node)[id].actor().withTimeout(trial.timeout));
  }
  Task<void> request(std::deque<Request>& requests, Task<Result<void>> call);
  Task<Result<void>> keepSchedule(System& system);
  Task<Result<void>> resumePaused(System& system);
  void readLog(std::string_view line);
  void restore();

  void checkRoot(const Root& root, const Statuses& statuses);
  void checkSignals(const Root& root, const RunStatus& status);
  void checkChildren(const Statuses& statuses);
  Task<Result<void>> checkSchedule(System& system, const Statuses& statuses);
  bool mayBeKilled(const std::string& id) const;

  const bool restores_;
  World world_{trial, restores_};
  const std::size_t mostRoots_ = 1 + trial.below(4);
  const std::uint64_t cancelOneIn_ = 8U << trial.below(4);
  const bool kills_ = trial.oneIn(4);

  /// Zero if there is no schedule. A quick one skips what it misses, or an outage would start
  /// thousands of runs.
  const Duration interval_ = trial.oneIn(3)
                                 ? std::chrono::ceil<std::chrono::milliseconds>(
                                       world_.pace * static_cast<int>(2 + trial.below(8)))
                                 : 0ms;
  const ScheduleOptions scheduling_{interval_ >= 250ms ? Missed::All : Missed::One,
                                    static_cast<Overlap>(trial.below(3))};
  const Duration scheduleEnd_ = interval_ * static_cast<int>(2 + trial.below(4));

  std::deque<Root> roots_;
  std::uint64_t counter_ = 0;
  std::uint64_t restored_ = 0;
  bool hasStore_ = false;
  std::optional<Copy> copy_;
};

void RandomWorkflows::host(System& system) {
  hasStore_ = hasStore_ || trial.nodeOf(system) == 0;
  world_.host(system);
  hostSchedules(system);
  if (std::ranges::count(trial.kinds, "perdure.schedule") == 0) {
    trial.kinds.emplace_back("perdure.schedule");
  }
}

Task<Result<void>> RandomWorkflows::serve(System& system) {
  TaskGroup tasks;
  tasks.spawn(resumePaused(system));
  if (interval_ != 0s && (trial.shared || trial.nodeOf(system) == 0)) {
    tasks.spawn(keepSchedule(system));
  }
  co_return co_await tasks.join();
}

// Each start of each node declares it, as a program would.
Task<Result<void>> RandomWorkflows::keepSchedule(System& system) {
  const Schedule schedule = Schedules(system)["tick"];
  const Timing timing = Timing::every(interval_);
  const auto action = ScheduleAction::start<Job>(world_.runs(system, 0));
  while (!co_await schedule.declare(timing, action, scheduling_)) co_await sleep(interval_);
  co_await sleep(std::max(Duration(), scheduleEnd_ - trial.simulation().elapsed()));
  while (!co_await schedule.pause()) co_await sleep(interval_);
  co_return {};
}

// It finds them through the index, since a message would also wake a run that has been forgotten.
Task<Result<void>> RandomWorkflows::resumePaused(System& system) {
  const WorkflowKind kind(system, "flow");
  while (true) {
    co_await sleep(trial.loading ? std::max<Duration>(20 * world_.pace, 100ms) : 3s);
    const auto paused = co_await kind.list(RunState::Paused);
    for (const RunSummary& each : paused.value_or(std::vector<RunSummary>())) {
      const auto says = [&](const char* words) {
        return each.reason.find(words) != std::string::npos;
      };
      trial.expect(says("taken effect") || says("has failed") || says("has died"),
                   fmt::format("only a step pauses a run, unlike {}: {}", each.id, each.reason));
      const RunRef run = kind[each.id];
      [[maybe_unused]] const Result<void> mayFail = co_await run.resume();
    }
  }
}

// A pause is the one way out for an effect, and only for the second of two in one any.
void RandomWorkflows::readLog(std::string_view line) {
  constexpr std::string_view before = "run flow/";
  if (line.find("cannot give its outcome") == std::string_view::npos) return;
  const std::size_t begin = line.find(before) + before.size();
  const std::string run(line.substr(begin, line.find(" is paused") - begin));
  const std::size_t name = line.find("'bare");
  const auto number = static_cast<std::uint32_t>(
      name == std::string_view::npos ? 0 : std::stoul(std::string(line.substr(name + 5))));
  trial.expect(racesAnEffect(world_.programOf(world_.jobs.at(run)).operations, number),
               fmt::format("only two effects in one any pause a run so: {}", line));
  world_.oracle.report(run, number);
}

Task<void> RandomWorkflows::request(std::deque<Request>& requests, Task<Result<void>> call) {
  Request& made = requests.emplace_back();
  made.sent = ++counter_;
  const Result<void> answer = co_await call;
  made.refused = !answer && !mayBeStored(answer.error().code);
  if (answer && made.sent > restored_) made.acknowledged = ++counter_;
}

Task<void> RandomWorkflows::act(System& system) {
  if (roots_.empty() || (roots_.size() < mostRoots_ && trial.oneIn(12))) {
    const Job job{1 + trial.below(1'000'000'000),
                  static_cast<std::uint32_t>(trial.below(3)),
                  {},
                  static_cast<std::uint32_t>(trial.below(3))};
    roots_.push_back({std::to_string(roots_.size()), job});
  }
  Root& root = trial.oneIn(4) ? roots_[trial.below(roots_.size())] : roots_.back();
  const Run<Interpreter> run = runOf(system, root.id, root.job);
  if (!anyAcknowledged(root.starts) || trial.oneIn(16)) {
    co_await request(root.starts, run.start(root.job));
  } else if (trial.oneIn(cancelOneIn_)) {
    co_await request(root.cancels, run.cancel());
  } else if (kills_ && trial.oneIn(32)) {
    co_await request(root.kills, run.kill());
  } else if (trial.oneIn(16)) {
    [[maybe_unused]] const Result<void> mayFail = co_await run.retryNow();
  } else if (trial.oneIn(3)) {
    co_await request(root.signals, run.signal<Nudge>(root.signals.size()));
  } else {
    co_await sleep(Duration(trial.below(world_.pace.count())));
  }
}

void RandomWorkflows::intervene() {
  if (trial.stormy && trial.oneIn(4)) {
    const Duration size(trial.below(4 * world_.pace.count()));
    trial.nodes[trial.below(trial.nodes.size())]->jumpClock(trial.oneIn(2) ? size : -size);
  }
  if (!restores_ || !hasStore_) return;
  if (copy_ && !trial.oneIn(4)) return restore();
  copy_.emplace(Copy{trial.nodes[0]->backup(), world_.oracle.memory, ++counter_});
}

void RandomWorkflows::restore() {
  trial.nodes[0]->crash();
  world_.oracle.memory = copy_->memory;
  restored_ = ++counter_;
  for (Root& root : roots_) {
    for (auto* requests : {&root.starts, &root.signals, &root.cancels, &root.kills}) {
      for (Request& each : *requests) {
        if (each.acknowledged > copy_->taken) each.acknowledged = 0;
      }
    }
  }
  trial.nodes[0]->restartFrom(copy_->backup);
}

bool RandomWorkflows::mayBeKilled(const std::string& id) const {
  const Job& job = world_.jobs.at(id);
  const auto root = std::ranges::find(roots_, job.root.empty() ? id : job.root, &Root::id);
  return root != roots_.end() && anyPossible(root->kills);
}

Task<Result<void>> RandomWorkflows::check(System& system) {
  StoredCalls calls;
  for (std::uint32_t number = 0; number < World::registers; ++number) {
    const auto actor = world_.registerOf(system, number);
    PERDURE_TRY(const Entries entries, co_await actor.ask<ShowEntries>());
    for (const auto& [id, count] : entries.counts) calls[id] += count;
  }
  for (const Root& root : roots_) world_.jobs.try_emplace(root.id, root.job);

  Statuses statuses;
  for (const auto& [id, job] : world_.jobs) {
    const Run<Interpreter> run = runOf(system, id, job);
    const Result<RunStatus> status = co_await run.status();
    if (!status && status.error().code == ErrorCode::NotFound) {
      trial.expect(world_.oracle.memory[id].empty(),
                   "a run that has had an effect is stored: " + id);
      continue;
    }
    PERDURE_CHECK(status);
    trial.expect(status->ended.has_value(),
                 fmt::format("every run ends, unlike {}, which is {}: {}", id,
                             toString(status->state), status->reason));
    if (trial.violation()) co_return {};
    PERDURE_CHECK(co_await run.check());
    const bool killed = status->reason == "the run was killed";
    trial.expect(!killed || mayBeKilled(id), "only a kill kills");
    if (!killed) world_.oracle.checkEnded(id, world_.programOf(job), status->state, calls);
    statuses.emplace(id, *status);
  }
  for (const Root& root : roots_) checkRoot(root, statuses);
  checkChildren(statuses);
  co_return co_await checkSchedule(system, statuses);
}

void RandomWorkflows::checkRoot(const Root& root, const Statuses& statuses) {
  const auto expect = [&](bool holds, std::string_view promise) {
    trial.expect(holds, fmt::format("{}\nrun {}", promise, root.id));
  };
  const auto found = statuses.find(root.id);
  if (found == statuses.end()) return expect(!anyAcknowledged(root.starts), "no start is lost");
  const RunStatus& status = found->second;
  expect(anyPossible(root.starts), "a start that is refused stores nothing");
  expect(status.state != RunState::Completed ||
             (!anyAcknowledged(root.cancels) && !anyAcknowledged(root.kills)),
         "a run that has taken a cancel or a kill does not complete");
  expect(
      status.state != RunState::Cancelled || anyPossible(root.cancels) || anyPossible(root.kills),
      "only a cancel cancels");
  if (!anyPossible(root.kills)) checkSignals(root, status);
}

void RandomWorkflows::checkSignals(const Root& root, const RunStatus& status) {
  std::set<std::uint64_t> received;
  for (const Observation& each : world_.oracle.traceOf(root.id)) {
    if (each.kind != Saw::Signal) continue;
    const Request& signal = root.signals.at(each.value);
    trial.expect(!signal.refused, "a signal that is refused is not received");
    for (std::uint64_t token = 0; token < root.signals.size(); ++token) {
      const std::uint64_t acknowledged = root.signals[token].acknowledged;
      trial.expect(acknowledged == 0 || acknowledged > signal.sent || received.contains(token),
                   "signals are received in order, and none is passed over");
    }
    trial.expect(received.insert(each.value).second, "a signal is received once");
  }
  const auto acknowledged = std::ranges::count_if(root.signals, &Request::acknowledged);
  trial.expect(received.size() + status.pendingSignals >= static_cast<std::size_t>(acknowledged),
               "a signal is kept until it is received");
}

void RandomWorkflows::checkChildren(const Statuses& statuses) {
  for (const auto& [origin, id] : world_.children) {
    const auto child = statuses.find(id);
    if (child == statuses.end() || child->second.state != RunState::Completed) continue;
    trial.expect(
        mayBeKilled(id) || world_.oracle.hasSeen(origin) || world_.oracle.isReported(origin),
        "no child is abandoned unseen\nrun " + id);
  }
  for (const auto& [id, status] : statuses) {
    for (const auto& [round, seen] : world_.oracle.memory[id]) {
      for (const Observation& each : seen.trace) {
        if (each.operation == nullptr) continue;
        const EffectId origin{id, round, each.operation->number};
        const bool awaited = each.operation->kind == Operation::Kind::Child;
        if (!awaited && each.operation->kind != Operation::Kind::DetachedChild) continue;
        const auto child = statuses.find(world_.children[origin]);
        if (awaited && child != statuses.end() && !mayBeKilled(id)) {
          world_.oracle.checkEndedFirst(child->first, origin);
        }
        if (each.kind != Saw::Value && each.kind != Saw::Error) continue;
        const bool agrees =
            child != statuses.end() &&
            (each.kind == Saw::Value ? each.value == each.operation->seed &&
                                           (!awaited || child->second.state == RunState::Completed)
                                     : awaited && child->second.state != RunState::Completed);
        trial.expect(agrees, "a parent gets its child's own outcome\nrun " + id);
      }
    }
  }
}

Task<Result<void>> RandomWorkflows::checkSchedule(System& system, const Statuses& statuses) {
  if (interval_ == 0s) co_return {};
  const Schedule schedule = Schedules(system)["tick"];
  PERDURE_TRY(const ScheduleStatus status, co_await schedule.status());
  std::set<Timestamp> runs;
  for (const auto& [id, run] : statuses) {
    if (const auto due = dueTimeOf(id)) runs.insert(*due);
  }
  trial.expect(runs.size() == status.firings, "each firing starts one run");
  const bool skips = scheduling_.missed != Missed::All || scheduling_.overlap == Overlap::Skip;
  trial.expect(skips || runs.empty() ||
                   *runs.rbegin() - *runs.begin() == interval_ * std::ssize(runs) - interval_,
               "a schedule misses no firing");
  co_return {};
}

struct RestoredWorkflows final : RandomWorkflows {
  explicit RestoredWorkflows(Trial& itsTrial) : RandomWorkflows(itsTrial, true) {}
};

const Registered<RandomWorkflows> registered("workflows");
const RegisteredShared<RandomWorkflows> registeredShared("workflows");
const Registered<RestoredWorkflows> registeredRestored("workflow-restores");

}  // namespace
}  // namespace perdure::simulated::flows
