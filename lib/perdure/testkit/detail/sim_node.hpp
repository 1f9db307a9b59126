#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/system/system.hpp"
#include "perdure/testkit/detail/sim_store.hpp"
#include "perdure/testkit/detail/sim_world.hpp"

namespace perdure::detail {

class Journal;
class Logger;
class Node;

/// A system on a simulated machine and disk. Each run from a start to a crash or an exit is a
/// *life*.
class SimNode {
 public:
  using Peers = std::map<std::string, std::string>;

  /// It is down until `restart`. `peers` outlives it, and is read at each start.
  SimNode(SimWorld& world, Options options, App app, const Peers& peers);
  SimNode(const SimNode&) = delete;
  SimNode& operator=(const SimNode&) = delete;
  ~SimNode();

  SimMachine& machine() { return machine_; }
  /// Null while it is down.
  Node* node() { return node_.get(); }
  bool running() const { return node_ != nullptr; }
  /// It is up, but its App has not been called yet.
  bool starting() const { return running() && !started_; }
  /// Counts its starts.
  std::uint64_t life() const { return life_; }
  /// These three are of the present or last life.
  const std::optional<Error>& startError() const { return startError_; }
  const std::optional<Result<void>>& appResult() const { return appResult_; }
  const std::optional<Result<void>>& shutdownResult() const { return shutdownResult_; }

  /// None of these runs the simulation.
  void restart();
  void crash(bool silently = false);
  void beginShutdown(Duration grace);
  void pause();
  void resume();
  void jumpClock(Duration by);

  std::shared_ptr<const DiskImage> backup() const { return disk_.backup(); }
  /// Crashes it, and gives it a disk with a copy of `image`, or an empty one if that is null.
  void replaceDisk(const DiskImage* image);

  /// Tells the running system of an entry that has been added to `peers`.
  void meet(const std::string& peer);

  void holdCommits(bool held);
  /// Decides how the next commit ends for which nothing has been planned yet. A write to the commit
  /// log counts as one.
  void planCommit(CommitFate fate, bool thenCrash = false);
  /// The same, but it passes over the journal's own work, which no writer waits for.
  void planAwaitedCommit(CommitFate fate);
  void forgetPlannedCommits() { planned_.clear(); }
  void setDiskFull(bool full);
  void setDiskDelay(Duration commits, Duration reads);

  /// Opens the journal for each life. The default is the block store on the node's own disk.
  std::function<Result<std::unique_ptr<Journal>>(Logger&)> openJournal;
  /// If set, it sees each commit that a writer waits for. It may give its fate, and so crash the
  /// node.
  std::function<std::optional<CommitFate>()> atAwaitedCommit;

 private:
  struct PlannedCommit {
    CommitFate fate;
    bool thenCrash = false;
    bool onlyAwaited = false;
  };

  Result<std::unique_ptr<Journal>> openOwnDisk(Logger& logger);
  std::unique_ptr<Logger> makeLogger();
  Task<void> live();
  Task<Result<void>> callApp();
  Task<void> shutDown(Duration grace);
  void exit();
  void end(bool silently);
  /// Runs `event` once the present step is over, unless this life has ended by then.
  void soon(std::function<void()> event);
  CommitFate commit();

  SimClock& clock_;
  SimMachine& machine_;
  Options options_;
  App app_;
  const Peers& peers_;
  SimStore disk_;
  std::deque<PlannedCommit> planned_;
  bool diskFull_ = false;

  std::uint64_t life_ = 0;
  bool started_ = false;
  bool stopping_ = false;
  std::optional<Error> startError_;
  std::optional<Result<void>> appResult_;
  std::optional<Result<void>> shutdownResult_;
  /// Empty while the journal opens and closes, which no fault strikes.
  std::vector<Scheduler*> schedulers_;
  std::unique_ptr<Node> node_;
};

}  // namespace perdure::detail
