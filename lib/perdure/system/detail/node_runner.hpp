#pragma once

#include <any>
#include <atomic>
#include <cstdint>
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

enum class JournalUse : std::uint8_t { ReadWrite, AtRest };

/// Runs a Node on the real machine, with a thread for each scheduler.
class NodeRunner {
 public:
  static Result<std::unique_ptr<NodeRunner>> start(Options options,
                                                   JournalUse use = JournalUse::ReadWrite);
  /// The System that owns `runner`.
  static std::unique_ptr<System> systemOf(std::unique_ptr<NodeRunner> runner);
  NodeRunner(const NodeRunner&) = delete;
  NodeRunner& operator=(const NodeRunner&) = delete;
  ~NodeRunner();

  Node& node() const { return *node_; }
  /// Whether this thread is inside work that one of the node's tasks gave to `offload`.
  bool isInOffloadedWork() const;
  /// Blocks. A later call gives the first one's result.
  Result<void> shutdown(Duration grace);

  Flag stopWanted;
  /// What the admin module has read of the store, for the first scheduler alone.
  std::any keptByAdmin;

 private:
  NodeRunner();
  Result<void> open(Options options, JournalUse use);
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
