// Runs real actors on a simulated clock, disk and network. See docs/testing.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/runtime/task.hpp"
#include "perdure/runtime/task_of.hpp"
#include "perdure/system/system.hpp"
#include "perdure/testkit/detail/outcome.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
struct DiskImage;
class SimNode;
struct SimulationParts;
}  // namespace detail

/// The random faults that are allowed. Each seed favours its own mixture of them.
struct Faults {
  /// Kills, power cuts and orderly shutdowns, also in the middle of a commit; then a restart.
  bool crashes = true;
  /// Commits that fail before or after landing; a slow disk; a full disk.
  bool disk = true;
  /// Delay, loss, resets, connections that go silent, and partitions.
  bool network = true;
  /// Jumps of a node's wall clock, forwards and back.
  bool clock = true;
  /// A node or one of its threads stands still.
  bool pauses = true;
  /// The average time from one fault to the next.
  Duration every = std::chrono::milliseconds(100);
};

enum class CommitFailure {
  /// Nothing is stored, and the writers hear so.
  BeforeLanding,
  /// All is stored, but the writers hear OutcomeUnknown.
  AfterLanding,
};

/// Several nodes on the calling thread. The seed decides the order of everything and every fault,
/// so one seed always gives the same run. Nothing runs, and no time passes, outside the calls that
/// say so; those calls cannot be made from a task.
///
/// If it is destroyed by an exception, such as a failed assertion, it prints `report` to stderr.
class Simulation {
 public:
  /// A copy of a node's disk. It can be restored any number of times.
  class Backup {
   private:
    friend class Simulation;
    explicit Backup(std::shared_ptr<const detail::DiskImage> image) : image_(std::move(image)) {}
    std::shared_ptr<const detail::DiskImage> image_;
  };

  /// A process and its disk. It lasts as long as the simulation.
  class Node {
   public:
    Node(detail::SimulationParts& parts, detail::SimNode& node) : parts_(parts), node_(node) {}
    Node(const Node&) = delete;
    Node& operator=(const Node&) = delete;

    const std::string& name() const;
    /// "host:port". Given to `System::setPeer` as a name too, it is a second route to the node.
    const std::string& address() const;
    bool running() const;
    /// Of the present life; throws std::logic_error unless the node is running. References to its
    /// actors give errors once that life has ended, so get them anew after a restart.
    System& system();
    /// What the App returned in the present or last life. The node runs on either way.
    const std::optional<Result<void>>& appResult() const;

    /// Loses all that is not durable. Tasks and actors are destroyed where they stand, without
    /// `onStop`. Not from one of the node's own tasks.
    void crash();
    /// Runs the simulation through an orderly shutdown of the node.
    Result<void> shutdown(Duration grace = std::chrono::seconds(10));
    /// Runs the App again, up to its first wait. Crashes the node first if it is running.
    void restart();
    /// All that is durable at this moment, whether the node runs or not. A task may call it.
    Backup backup() const;
    /// As `restart`, but on a new disk that holds a copy of `backup`.
    void restartFrom(const Backup& backup);
    /// As `restart`, but on a new disk that is empty.
    void restartEmpty();
    /// As by SIGSTOP and SIGCONT.
    void pause();
    void resume();

    /// No commit finishes from `holdCommits` until `releaseCommits` or a crash.
    void holdCommits();
    void releaseCommits();
    /// Calls add up, one commit each. A crash forgets them.
    void failNextCommit(CommitFailure failure = CommitFailure::BeforeLanding);
    /// While it is full, a commit that needs more space fails. It stays so through a crash.
    void setDiskFull(bool full);
    /// Added to each commit and each read. It stays so through a crash.
    void setDiskDelay(Duration delay);
    /// Moves the node's wall clock, back if `by` is negative. Timeouts are not affected.
    void jumpClock(Duration by);

   private:
    friend class Simulation;
    friend struct detail::SimulationParts;
    detail::SimulationParts& parts_;
    detail::SimNode& node_;
  };

  /// The environment variable PERDURE_SEED, if set, takes the place of `seed`.
  explicit Simulation(std::uint64_t seed);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  /// Starts a node with an empty disk and runs `app` up to its first wait. `name` is its host name
  /// and its name as every other node's peer. Throws std::invalid_argument if the name is taken or
  /// the options are refused.
  Node& addNode(std::string name, App app);
  /// `options.journal` is ignored. The log goes to the trace, and to `options.log` if that is set.
  Node& addNode(std::string name, Options options, App app);

  /// Runs the simulation until `task` ends, and rethrows what it throws. The task runs on a host of
  /// its own, which no fault stops. If the run is stuck the error is TimedOut and says who waits
  /// for what: that is when nothing more can happen, or after a simulated week or 3 million steps.
  template <class T>
  Result<T> blockOn(Task<Result<T>> task) {
    return wait(launchBorrowing(std::move(task)));
  }
  /// The same for the task that `callable` returns. The callable is kept until that has ended.
  template <detail::MakesResultTask F>
  auto blockOn(F&& callable) {
    return wait(launch(std::forward<F>(callable)));
  }

  /// A task that is running, or has ended.
  template <class T>
  class Pending {
   public:
    bool ready() const { return outcome_->ready(); }

   private:
    friend class Simulation;
    std::shared_ptr<detail::Outcome<T>> outcome_ = std::make_shared<detail::Outcome<T>>();
  };
  /// `blockOn` in two halves, so that a test can act while the task is under way.
  template <class T>
  Pending<T> launch(Task<Result<T>> task) {
    detail::requireOwnCaptures(task, "launch");
    return launchBorrowing(std::move(task));
  }
  template <detail::MakesResultTask F>
  auto launch(F&& callable) {
    return launch(detail::keepAndRun(std::forward<F>(callable)));
  }
  template <class T>
  Result<T> wait(Pending<T> pending) {
    return pending.outcome_->take(runUntil([&] { return pending.ready(); }));
  }

  /// Runs the simulation for that long. `offload` runs inline, at a seeded moment.
  void advance(Duration duration);
  /// Runs the simulation until `done`, which is checked after every step. Fails like `blockOn`.
  Result<void> runUntil(const std::function<bool()>& done);
  /// The simulated time since the beginning.
  Duration elapsed() const;

  /// Nothing passes between the two nodes until `heal`.
  void partition(Node& one, Node& other);
  void heal();

  /// Random faults strike every node, and the network, until `stopFaults`.
  void startFaults(Faults faults = {});
  /// Ends those under way too: what they stopped is running when this returns.
  void stopFaults();

  std::uint64_t seed() const;
  /// A number below `bound` that the seed decides, for the test's own choices.
  std::uint64_t random(std::uint64_t bound);
  /// Adds a line to the trace.
  void note(std::string text);
  /// Equal for equal runs. If it is not, the code under test has another source of chance.
  std::uint64_t traceHash() const;
  /// The seed, the last lines of the trace, and who waits for what. The environment variable
  /// PERDURE_TRACE sets the number of lines.
  std::string report() const;

 private:
  friend struct detail::SimulationParts;

  template <class T>
  Pending<T> launchBorrowing(Task<Result<T>> task) {
    Pending<T> pending;
    spawn(detail::Outcome<T>::record(std::move(task), pending.outcome_));
    return pending;
  }
  void spawn(Task<void> task);

  std::unique_ptr<detail::SimulationParts> parts_;
};

}  // namespace perdure

#pragma GCC visibility pop
