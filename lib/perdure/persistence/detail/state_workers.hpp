// Encoding, decoding or destroying a state takes time in proportion to its size. For a large one
// that would stop every actor of the thread, so it is done on another thread.
//
// The state is the user's own type, and can be neither copied cheaply nor read while it changes. So
// its actor *pauses* during an encoding: it takes no message, and none of its tasks runs. Code that
// is not one of its tasks could still write. Such a write first waits for the encoding, with its
// whole thread, so a snapshot is exact in any case.
#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "perdure/runtime/detail/fiber_hold.hpp"
#include "perdure/runtime/detail/platform.hpp"
#include "perdure/runtime/task.hpp"

namespace perdure::detail {

class DurableCell;

/// A state whose encoding is longer is *large*. One of this size takes a few milliseconds.
inline constexpr std::size_t largeStateBytes = std::size_t{256} << 10;

/// The encoding of one actor's state. The actor pauses while it exists, but for the task that made
/// it.
class PausedEncoding final : public FiberHold, public ListHook<PausedEncoding> {
 public:
  /// It appends to `out`.
  PausedEncoding(DurableCell& cell, std::string& out);
  ~PausedEncoding();

  const DurableCell& cell() const { return cell_; }
  /// From any thread. The first call encodes, and others wait for that.
  void finish();
  /// After `finish`, throws what the encoding threw.
  void rethrow() const;

 private:
  bool covers(const Fiber& fiber) const override;

  DurableCell& cell_;
  const Fiber* own_ = current.fiber;
  std::mutex mutex_;
  /// Null once it has run.
  std::function<void()> encode_;
  std::exception_ptr exception_;
};

/// One shard's threads for such work. They are not those of `offload`, which a program may keep
/// busy for as long as it likes.
class StateWorkers {
 public:
  explicit StateWorkers(Platform& platform) : platform_(platform) {}

  /// Calls `work` on a worker, as `offload` does, or at once if a state of `bytes` is not large.
  Task<void> run(std::size_t bytes, std::function<void()> work);
  /// Lets go of `state` on a worker.
  void destroy(std::shared_ptr<void> state);

  void add(PausedEncoding& encoding) { encodings_.pushBack(encoding); }
  /// Blocks until no worker reads the state of `cell`.
  void finishEncoding(const DurableCell& cell);

 private:
  Workers& workers();

  Platform& platform_;
  std::unique_ptr<Workers> workers_;
  List<PausedEncoding, PausedEncoding> encodings_;
};

}  // namespace perdure::detail
