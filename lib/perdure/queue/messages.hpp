// What a broker can be asked. See docs/queue.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perdure/core/record.hpp"
#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure::queue {

inline constexpr std::size_t maxBodySize = std::size_t{1} << 20;
inline constexpr std::size_t maxKeySize = 255;
/// The most messages, receipts or ids in one request or reply.
inline constexpr std::size_t maxBatch = 4096;
inline constexpr std::uint32_t defaultPriority = 1024;
inline constexpr std::size_t rememberedProducers = 16'384;

struct Message {
  std::string body{};
  /// Messages of one queue that share a key are received one at a time, in order. Empty: no key.
  std::string key{};
  /// Lower goes first.
  std::uint32_t priority = defaultPriority;
  Duration delay{};
  PERDURE_RECORD("perdure.queue.message", body, key, priority, delay);
};

/// Names one handing-out of a message. It goes stale when that one ends.
struct Receipt {
  std::uint64_t id = 0;
  std::uint32_t lease = 0;
  bool operator==(const Receipt&) const = default;
  PERDURE_RECORD("perdure.queue.receipt", id, lease);
};

struct Received {
  Receipt receipt{};
  std::string body{};
  std::string key{};
  /// 1 the first time. Requeueing a dead letter starts the count again.
  std::uint32_t attempts = 0;
  Timestamp sentAt{};
  PERDURE_RECORD("perdure.queue.received", receipt, body, key, attempts, sentAt);
};

/// A receipt that was refused.
struct Stale {
  Receipt receipt{};
  /// The message has been deleted, as opposed to being queued again or in other hands.
  bool deleted = false;
  PERDURE_RECORD("perdure.queue.stale", receipt, deleted);
};

/// Stores one message and answers with its id once it is durable. Passed to `deliver` it enqueues
/// exactly once: a full queue is tried again, and a message that can never fit is rejected.
struct Enqueue {
  using Reply = std::uint64_t;
  std::string queue{};
  std::string body{};
  std::string key{};
  std::uint32_t priority = defaultPriority;
  Duration delay{};
  PERDURE_RECORD("perdure.queue.enqueue", queue, body, key, priority, delay);
};

/// The first `count` messages of a Send are durable, with consecutive ids.
struct Accepted {
  std::uint64_t firstId = 0;
  std::uint32_t count = 0;
  PERDURE_RECORD("perdure.queue.accepted", firstId, count);
};

/// Stores as many of `messages` as the queue has room for, in one write. Full if that is none.
struct Send {
  using Reply = Accepted;
  std::string queue{};
  std::vector<Message> messages{};
  /// From OpenProducer, or 0. A producer's Send can be repeated without being stored twice. It is
  /// Rejected if the broker has forgotten the producer, and so cannot tell whether it is a repeat.
  std::uint64_t producer = 0;
  /// How many messages the producer has had accepted before this Send.
  std::uint64_t sequence = 0;
  PERDURE_RECORD("perdure.queue.send", queue, messages, producer, sequence);
};

/// The broker remembers the `rememberedProducers` that were opened or sent most recently.
struct OpenProducer {
  using Reply = std::uint64_t;
  PERDURE_RECORD("perdure.queue.openProducer");
};

/// Answers once the queue has room for a message, or after `wait`.
struct AwaitRoom {
  std::string queue{};
  Duration wait{};
  PERDURE_RECORD("perdure.queue.awaitRoom", queue, wait);
};

/// Hands out up to `limit` messages as soon as there is one, or none after `wait`. Receivers that
/// wait are served in turn. A message comes alone if it has timed out before or this is its last
/// attempt. Give the ask a timeout longer than `wait`.
struct Receive {
  using Reply = std::vector<Received>;
  std::string queue{};
  std::uint32_t limit = 1;
  Duration wait{};
  /// How long the messages stay hidden from other receivers. By default, the queue's setting.
  std::optional<Duration> visibility{};
  /// A random number, new for each ask, by which it can be withdrawn. 0 is none.
  std::uint64_t id = 0;
  PERDURE_RECORD("perdure.queue.receive", queue, limit, wait, visibility, id);
};

/// For an asker that will never see the answer to its Receive with this `id`. It ends that wait,
/// and puts back what was handed out, with no attempt spent. A restart forgets what that was.
struct Withdraw {
  std::uint64_t id = 0;
  PERDURE_RECORD("perdure.queue.withdraw", id);
};

// These three act on every receipt that is current, and answer with the others.

struct Delete {
  using Reply = std::vector<Stale>;
  std::vector<Receipt> receipts{};
  PERDURE_RECORD("perdure.queue.delete", receipts);
};

/// Gives messages back to their old place in the queue.
struct Release {
  using Reply = std::vector<Stale>;
  std::vector<Receipt> receipts{};
  Duration delay{};
  std::optional<std::uint32_t> priority{};
  /// False for messages on which no work was begun: they get their attempt back.
  bool attempted = true;
  PERDURE_RECORD("perdure.queue.release", receipts, delay, priority, attempted);
};

/// Keeps messages hidden until `visibility` from now.
struct Extend {
  using Reply = std::vector<Stale>;
  std::vector<Receipt> receipts{};
  Duration visibility{};
  PERDURE_RECORD("perdure.queue.extend", receipts, visibility);
};

struct DeadLetter {
  std::uint64_t id = 0;
  /// Rises in the order of death.
  std::uint64_t position = 0;
  std::string body{};
  std::string key{};
  std::uint32_t attempts = 0;
  Timestamp sentAt{};
  /// Its bytes in the journal were damaged, so `body`, `key` and `sentAt` are lost.
  bool damaged = false;
  PERDURE_RECORD("perdure.queue.deadLetter", id, position, body, key, attempts, sentAt, damaged);
};

/// The next page of dead letters, past position `after`. Empty at the end.
struct ListDead {
  using Reply = std::vector<DeadLetter>;
  std::string queue{};
  std::uint64_t after = 0;
  std::uint32_t limit = 100;
  PERDURE_RECORD("perdure.queue.listDead", queue, after, limit);
};

// These two answer with how many of `ids` were dead letters of that queue.

struct Requeue {
  using Reply = std::uint32_t;
  std::string queue{};
  std::vector<std::uint64_t> ids{};
  PERDURE_RECORD("perdure.queue.requeue", queue, ids);
};

struct Discard {
  using Reply = std::uint32_t;
  std::string queue{};
  std::vector<std::uint64_t> ids{};
  PERDURE_RECORD("perdure.queue.discard", queue, ids);
};

struct QueueStats {
  std::string name{};
  std::uint64_t ready = 0;
  /// Waiting for an earlier message with the same key.
  std::uint64_t blocked = 0;
  std::uint64_t delayed = 0;
  std::uint64_t inFlight = 0;
  std::uint64_t dead = 0;
  /// Of all their bodies and keys.
  std::uint64_t bytes = 0;
  std::uint64_t waitingReceivers = 0;
  PERDURE_RECORD("perdure.queue.queueStats", name, ready, blocked, delayed, inFlight, dead, bytes,
                 waitingReceivers);
};

struct Stats {
  /// Those with a message or a waiting receiver, by name.
  std::vector<QueueStats> queues{};
  /// About how much of the journal the broker's events take.
  std::uint64_t historyBytes = 0;
  /// Why the broker cannot delete its history just now; otherwise empty.
  std::string compactionError{};
  PERDURE_RECORD("perdure.queue.stats", queues, historyBytes, compactionError);
};

struct GetStats {
  using Reply = Stats;
  PERDURE_RECORD("perdure.queue.getStats");
};

/// Where the broker serves the beanstalk protocol, or the reason why it does not.
struct GetBeanstalkAddress {
  using Reply = std::string;
  PERDURE_RECORD("perdure.queue.getBeanstalkAddress");
};

/// While it drains, the broker refuses new messages with Unavailable. A restart ends that.
struct Drain {
  bool draining = true;
  PERDURE_RECORD("perdure.queue.drain", draining);
};

using Protocol =
    Messages<Enqueue, Send, OpenProducer, AwaitRoom, Receive, Delete, Release, Extend, ListDead,
             Requeue, Discard, GetStats, GetBeanstalkAddress, Drain, Withdraw>;

}  // namespace perdure::queue

#pragma GCC visibility pop
