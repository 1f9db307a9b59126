#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "perdure/system/detail/flag.hpp"
#include "perdure/system/options.hpp"

namespace perdure::detail {

class Node;
class Platform;

/// Runs a Node on the real machine, with a thread for each scheduler.
class NodeRunner {
 public:
  static Result<std::unique_ptr<NodeRunner>> start(Options options);
  NodeRunner(const NodeRunner&) = delete;
  NodeRunner& operator=(const NodeRunner&) = delete;
  ~NodeRunner();

  Node& node() const { return *node_; }
  /// Whether this thread is inside work that one of the node's tasks gave to `offload`.
  bool isInOffloadedWork() const;
  /// Blocks. A later call gives the first one's result.
  Result<void> shutdown(Duration grace);

  Flag stopWanted;

 private:
  NodeRunner();
  Result<void> open(Options options);
  Result<void> addThread(unsigned index);
  void endThreads();

  std::unique_ptr<Platform> platform_;
  std::unique_ptr<Node> node_;
  std::vector<std::thread> threads_;
  std::atomic<bool> ending_ = false;
  std::mutex shutdownMutex_;
  std::optional<Result<void>> outcome_;
};

}  // namespace perdure::detail
