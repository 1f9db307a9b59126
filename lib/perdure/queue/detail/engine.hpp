// The decisions of a broker, which the native protocol and beanstalk share.
//
// The engine looks at the Backlog, decides, and records the outcome as an event. The event is
// applied at once and stored in the background, so no call here waits for the disk, and the
// decisions of many clients share a commit. In return the caller must show nobody an outcome until
// it is durable. The actor's output gate does that for the native protocol, and `Replies::take` for
// beanstalk.
//
// The Backlog applies whatever it is given. So it is the callers that must filter what a client
// asks for: the ids in a call are distinct, and name messages in a state that the call is meant
// for.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "perdure/queue/detail/broker_clock.hpp"
#include "perdure/queue/detail/compactor.hpp"
#include "perdure/queue/detail/content_store.hpp"
#include "perdure/queue/detail/waiters.hpp"
#include "perdure/queue/options.hpp"

namespace perdure::queue::detail {

class Engine {
 public:
  Engine(BrokerContext& context, BrokerOptions options);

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
  Ids firstOf(const Index& index, std::size_t limit, IndexEntry from = {}) const;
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

  BrokerContext& context() { return context_; }
  const Backlog& backlog() const { return context_.backlog(); }
  const BrokerOptions& options() const { return options_; }
  const QueueOptions& optionsOf(const std::string& queue) const;
  ContentStore& contents() { return contents_; }
  Compactor& compactor() { return compactor_; }
  Waiters& receivers() { return receivers_; }
  Waiters& senders() { return senders_; }

  bool draining() const { return draining_; }
  void setDraining(bool draining) { draining_ = draining; }
  /// Since the broker started.
  std::uint64_t expiredLeases() const { return expiredLeases_; }

 private:
  std::uint64_t roomInBroker() const;
  bool hasRoomForQueue() const { return backlog().names().size() < options_.maxQueues; }
  std::uint64_t roomIn(std::string_view queue) const;
  Result<void> store(Sent event);
  bool outOfAttempts(std::uint64_t id) const;
  /// Those of the messages' queues at which some of `waiters` wait.
  std::vector<std::string> awaitedQueuesOf(const Ids& ids, const Waiters& waiters) const;
  /// Records `change`, and then serves the receivers that wait at `queues`.
  void record(Change change, const std::vector<std::string>& queues = {});
  void changed();
  void endDue(Timestamp now);
  void markDamaged(Ids ids);

  BrokerContext& context_;
  BrokerOptions options_;
  BrokerClock clock_;
  ContentStore contents_;
  Compactor compactor_;
  /// The most that the messages may take in the store.
  std::uint64_t mostBytes_;
  Waiters receivers_;
  Waiters senders_;
  Notifier timetableChanged_;
  /// When `keepTime` next looks without being notified.
  Timestamp alarm_ = Timestamp::max();
  std::uint64_t expiredLeases_ = 0;
  bool draining_ = false;
};

}  // namespace perdure::queue::detail
