#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "perdure/queue/detail/broker_clock.hpp"
#include "perdure/queue/detail/compactor.hpp"
#include "perdure/queue/detail/contents.hpp"
#include "perdure/queue/detail/waiters.hpp"
#include "perdure/queue/options.hpp"

namespace perdure::queue::detail {

/// The decisions that both protocols share. Each call that changes something starts one write and
/// returns; the caller shows nobody the outcome until that is durable. Ids must be distinct and
/// name messages in a phase that the call makes sense for.
class Engine {
 public:
  Engine(EventLog& eventLog, BrokerOptions options);

  /// Ends leases and delays when they are due, until it is cancelled.
  Task<Result<void>> keepTime();

  /// The time that leases and delays are measured in.
  Timestamp now() const { return clock_.now(); }

  void openProducer(std::uint64_t producer) { record(ProducerOpened{producer}); }
  /// Fills in the event's first id, times and digest, and stores as many messages as there is room
  /// for.
  Result<Accepted> send(Sent event);
  bool hasRoom(std::string_view queue) const { return roomIn(queue) > 0; }

  /// The first of `index`, from `from` on, that fit into one reply.
  Ids firstOf(const Index& index, std::size_t limit, Place from = {}) const;
  /// The ready messages of `queue` that a receiver gets together.
  Ids nextBatch(const Queue& queue, std::size_t limit) const;
  ContentBatch lease(Ids ids, Duration duration, bool tied);
  void extend(Ids ids, Duration duration);
  /// Makes messages wait again, or die if they are leased and out of attempts.
  void giveBack(Ids ids, Cause cause, std::optional<std::uint32_t> priority = {},
                Duration delay = {});
  void bury(Ids ids, Cause cause, std::optional<std::uint32_t> priority);
  void remove(Ids ids);
  /// Offers the ready messages of `queue` to those who wait for them.
  void serveWaiters(std::string_view queue);

  EventLog& eventLog() { return eventLog_; }
  const Backlog& backlog() const { return eventLog_.backlog(); }
  const BrokerOptions& options() const { return options_; }
  const QueueOptions& optionsOf(const std::string& queue) const;
  Contents& contents() { return contents_; }
  Compactor& compactor() { return compactor_; }
  Waiters& receivers() { return receivers_; }
  Waiters& senders() { return senders_; }

  bool draining() const { return draining_; }
  void setDraining(bool draining) { draining_ = draining; }
  /// Since the broker started.
  std::uint64_t expiredLeases() const { return expiredLeases_; }

 private:
  std::uint64_t roomIn(std::string_view queue) const;
  bool outOfAttempts(std::uint64_t id) const;
  std::vector<std::string> awaitedQueuesOf(const Ids& ids) const;
  void record(const Change& change, const std::vector<std::string>& queues = {});
  void changed();
  void endDue(Timestamp now);
  void markDamaged(Ids ids);

  EventLog& eventLog_;
  BrokerOptions options_;
  BrokerClock clock_;
  Contents contents_;
  Compactor compactor_;
  std::uint64_t mostBytes_;
  Waiters receivers_;
  Waiters senders_;
  Bell timetableChanged_;
  /// When `keepTime` next looks without being rung.
  Timestamp alarm_ = Timestamp::max();
  std::uint64_t expiredLeases_ = 0;
  bool draining_ = false;
};

}  // namespace perdure::queue::detail
