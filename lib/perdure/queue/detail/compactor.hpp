// Deletes a broker's old events, and takes its snapshots.
//
// An ordinary actor takes a snapshot and deletes all events before it. A broker cannot: its
// snapshot holds no bodies, so the event that stored a message is needed for as long as the message
// exists. And events can only be deleted from the front, so one old message would keep all later
// ones.
//
// So the compactor copies. It picks a prefix of the history of which more than half is dead, writes
// the contents that are still needed from it again, in Rewritten events, and deletes the prefix.
// That keeps the history within about twice the backlog. An event is deleted only when:
//
// - a snapshot covers it, so that recovery does not replay it;
// - the copies of its live contents are durable;
// - no ContentBatch still has to read it.
//
// All this runs in the background while messages come and go, so whatever was looked up before a
// `co_await` is looked up again after it.
#pragma once

#include <cstdint>
#include <string>

#include "perdure/queue/detail/content_store.hpp"
#include "perdure/queue/detail/notifier.hpp"

namespace perdure::queue::detail {

class Compactor {
 public:
  Compactor(BrokerContext& context, ContentStore& contents, std::uint64_t stepBytes)
      : context_(context),
        contents_(contents),
        stepBytes_(stepBytes),
        snapshot_(context.backlog().loadedAt()),
        jobsAtSnapshot_(context.backlog().jobs().size()),
        atLimit_(context.storeAtLimit()) {}

  /// Runs until it is cancelled.
  Task<Result<void>> run();
  /// Call it after every event. It wakes `run` when there has been enough traffic.
  void onChange();
  /// Whether the store refused the latest send as full.
  void setRefused(bool refused);
  const std::string& lastError() const { return lastError_; }

 private:
  /// While the store is full, even a small gain is worth having.
  bool storeFull() const { return refused_ || atLimit_; }
  /// The least gain for which a prefix is deleted, and the traffic between two snapshots.
  std::uint64_t threshold() const;
  bool hasDoubled() const;
  Task<Result<void>> compact();
  Task<Result<void>> takeSnapshot();
  Task<Result<void>> deleteSome(std::uint64_t upTo);
  Task<Result<void>> rewrite(std::uint64_t first, std::uint64_t last);

  BrokerContext& context_;
  ContentStore& contents_;
  std::uint64_t stepBytes_;
  /// What the latest snapshot covers.
  History::Point snapshot_;
  std::size_t jobsAtSnapshot_;
  /// The traffic, in bytes written and freed, when `run` was last woken and when `atLimit_` was
  /// set.
  std::uint64_t trafficAtWake_ = 0;
  std::uint64_t trafficAtMeasure_ = 0;
  bool refused_ = false;
  bool atLimit_;
  std::string lastError_;
  Notifier notifier_;
};

}  // namespace perdure::queue::detail
