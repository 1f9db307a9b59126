#pragma once

#include <cstdint>

#include "perdure/actor/detail/gate.hpp"
#include "perdure/actor/detail/write_wait.hpp"

namespace perdure::detail {

/// The tasks of one actor that wait for a write, in the order of their tickets.
///
/// A handler that awaits its write *yields* the turn, and goes on only when it gets it back. Any
/// other task waits *in place*, and is simply woken.
class WriteWaiters {
 public:
  /// Whether a handler awaits `persist`, so that no new message may be handled.
  bool holdMessages() const { return holding_ != 0; }
  std::uint32_t yieldedCount() const { return yieldedCount_; }
  const List<WriteWait>& yielded() const { return yielded_; }
  bool anyInPlace() const { return !inPlace_.empty(); }
  bool anyYieldedUpTo(std::uint64_t ticket) const {
    return !yielded_.empty() && yielded_.front()->ticket <= ticket;
  }

  void addYielded(WriteWait& wait) {
    wait.joinQueue(yielded_);
    ++yieldedCount_;
    holding_ += wait.holdsMessages ? 1 : 0;
  }
  void addInPlace(WriteWait& wait) { wait.joinQueue(inPlace_); }

  /// The handler that gets the turn next, if its write is decided.
  WriteWait* nextToResume(const Gate& gate) const {
    WriteWait* first = yielded_.front();
    return first != nullptr && gate.isDecided(first->ticket) ? first : nullptr;
  }
  void resumed(WriteWait& wait) {
    invariant(yieldedCount_ != 0 && (!wait.holdsMessages || holding_ != 0),
              "a handler that gets the turn back was counted when it yielded");
    wait.unlink();
    --yieldedCount_;
    holding_ -= wait.holdsMessages ? 1 : 0;
  }
  void wakeInPlace(const Gate& gate) {
    while (!inPlace_.empty() && gate.isDecided(inPlace_.front()->ticket)) {
      inPlace_.popFront()->wake();
    }
  }

  /// For the next incarnation. A handler that was destroyed while it waited is still counted.
  void reset() {
    invariant(yielded_.empty(), "no handler waits for the turn of an incarnation that has ended");
    holding_ = yieldedCount_ = 0;
  }

 private:
  List<WriteWait> yielded_;
  List<WriteWait> inPlace_;
  std::uint32_t yieldedCount_ = 0;
  std::uint32_t holding_ = 0;
};

}  // namespace perdure::detail
