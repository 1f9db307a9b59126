#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/detail/router.hpp"
#include "perdure/runtime/channel.hpp"
#include "perdure/system/detail/network.hpp"
#include "perdure/system/system.hpp"

namespace perdure::detail {

class CheckContext;
class Cluster;
class DurableShard;
class Journal;
class Platform;

/// Invalid, naming the option, if a system cannot run with these.
Result<void> checkOptions(const Options& options);

/// A system without its threads: a NodeRunner or a simulation brings the schedulers.
///
/// Whoever runs it makes these calls, in this order:
/// 1. `attach`, for each of `Options::threads` schedulers.
/// 2. `start`, awaited on the first scheduler.
/// 3. `shutdown`, awaited there too. A simulated crash leaves it out.
/// 4. `detach`, for each scheduler before it closes.
/// 5. `closeJournal`.
class Node {
 public:
  /// `journal` may be null. `platform` outlives the node.
  Node(Options options, Platform& platform, std::unique_ptr<Logger> logger,
       std::unique_ptr<Journal> journal);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// These two run on the scheduler's thread. `detach` destroys its actors where they stand.
  void attach(unsigned index, Scheduler& scheduler);
  void detach(unsigned index);
  Task<Result<void>> start();
  Task<Result<void>> shutdown(Duration grace);
  /// Completes the writes in flight, and lets another process open the store.
  void closeJournal();

  // From here on, any thread.

  static Node& of(System& system) { return system.node_; }
  System& system() { return system_; }
  const Options& options() const { return options_; }
  Logger& logger() const { return *logger_; }
  const std::shared_ptr<Router>& router() const { return router_; }
  /// Null if the system has no journal, or has closed it.
  std::shared_ptr<Journal> journal() const;
  Result<std::shared_ptr<Journal>> requireJournal() const;
  Network& network() { return network_; }
  /// Null unless nodes can share the journal.
  const Cluster* cluster() const { return cluster_.get(); }
  Timestamp started() const { return started_; }
  Metrics metrics() const;

  /// Runs `task` on the first scheduler, or destroys it if that has closed.
  void launch(Task<void> task);
  /// Posts `work`, which is dropped if that shard has gone.
  void onShard(unsigned index, std::function<void(DurableShard&)> work);
  void spawned(const TargetPtr& target);
  void hosted(const std::string& kind, bool persistent);
  /// Resends at once the deliveries that are stalled on their way to these addresses.
  void nudge(const std::function<bool(Address)>& appeared);

  /// Where `Options::admin` is served. Empty if it is not.
  const std::string& adminAddress() const { return adminAddress_; }
  /// Before `start` ends.
  void setAdminAddress(std::string address) { adminAddress_ = std::move(address); }

  Task<void> stopRequested();
  /// The same for the library's own tasks, which `stopIsAwaited` does not count.
  Task<void> stopping();
  void requestStop();
  /// Whether any task has called `stopRequested`.
  bool stopIsAwaited() const { return stopAwaited_; }
  /// Stops the system for a reason that `shutdown` then returns.
  void fail(Error error);

  /// Null in a simulation.
  NodeRunner* runner = nullptr;
  /// Set while `checkStore` runs the program's hosting.
  CheckContext* checking = nullptr;

 private:
  Task<void> handOver(Duration limit);
  bool isBusy() const;

  const Options options_;
  Platform& platform_;
  const Timestamp started_;
  std::unique_ptr<Logger> logger_;
  System system_;
  std::shared_ptr<Router> router_;
  std::vector<std::unique_ptr<DurableShard>> shards_;
  Network network_{*this};
  /// Null unless nodes can share the journal.
  std::unique_ptr<Cluster> cluster_;

  std::string adminAddress_;

  /// Never sent to, only closed.
  Channel<bool> stop_{1};
  std::atomic<bool> stopAwaited_ = false;

  mutable std::mutex mutex_;
  std::optional<Error> failure_;
  std::shared_ptr<Journal> journal_;
  /// What the journal had counted when it was closed.
  Metrics lastJournalMetrics_;
};

}  // namespace perdure::detail
