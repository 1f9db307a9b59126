// All that waits at one actor: messages, output, and tasks that await a write.
//
// An idle actor's queues are empty, and would still be a large part of its memory. So a cell makes
// them when it first needs them, and frees them again if its shard has many actors.
#pragma once

#include <cstdint>
#include <memory>

#include "perdure/actor/detail/gate.hpp"
#include "perdure/actor/detail/mailbox.hpp"
#include "perdure/actor/detail/write_waiters.hpp"

namespace perdure::detail {

class Shard;

struct CellQueues : Pooled {
  CellQueues(std::uint64_t lastTicket, MemoryPool& memory) : gate(lastTicket, memory) {}

  bool isClear() const { return mailbox.empty() && gate.isOpen() && !waiters.anyInPlace(); }
  /// Whether a handler could resume or a message be taken, if the turn were free.
  bool hasWork() const {
    return waiters.nextToResume(gate) != nullptr || (!waiters.holdMessages() && !mailbox.empty());
  }

  Mailbox mailbox;
  Gate gate;
  WriteWaiters waiters;
  /// The Responders of this incarnation that have not answered.
  std::uint32_t responders = 0;
};

/// Owns a cell's queues while it has any, and keeps the tickets counting on when it has none.
class LazyQueues {
 public:
  CellQueues& get(const Shard& shard) { return queues_ != nullptr ? *queues_ : make(shard); }
  const CellQueues* ifAny() const { return queues_.get(); }
  /// Only from the top of a job, where no caller can still be using them.
  void free() {
    invariant(queues_->isClear() && queues_->responders == 0, "only empty queues are freed");
    lastTicket_ = queues_->gate.issued();
    queues_.reset();
  }

 private:
  CellQueues& make(const Shard& shard);

  std::unique_ptr<CellQueues> queues_;
  std::uint64_t lastTicket_ = 0;
};

}  // namespace perdure::detail
