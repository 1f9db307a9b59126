// What a broker stores. Each event carries the outcome of a decision, never its inputs, so that a
// replay depends neither on the clock nor on the options. Times are on the broker's clock (see
// `BrokerClock`), but for when a message was sent.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "perdure/queue/messages.hpp"

namespace perdure::queue::detail {

using Ids = std::vector<std::uint64_t>;

/// Two sums over the contents of an event, which together say which one of them is damaged.
struct Digest {
  std::uint64_t sum = 0;
  std::uint64_t weightedSum = 0;
  PERDURE_RECORD("perdure.queue.digest", sum, weightedSum);
};

struct Sent {
  std::string queue{};
  std::uint64_t firstId = 0;
  /// On the wall clock.
  Timestamp at{};
  std::vector<Message> messages{};
  /// Beanstalk's time to run, in seconds; 0 for other messages.
  std::uint32_t timeToRun = 0;
  std::uint64_t producer = 0;
  std::uint64_t sequence = 0;
  /// Where delays count from; `at`, if there is none.
  std::optional<Timestamp> brokerTime{};
  std::optional<Digest> digest{};
  PERDURE_RECORD("perdure.queue.sent", queue, firstId, at, messages, timeToRun, producer, sequence,
                 brokerTime, digest);
};

struct ProducerOpened {
  std::uint64_t producer = 0;
  PERDURE_RECORD("perdure.queue.producerOpened", producer);
};

struct Leased {
  Ids ids{};
  Timestamp until{};
  /// To a beanstalk connection, which the lease does not outlive.
  bool tied = false;
  Timestamp at{};
  PERDURE_RECORD("perdure.queue.leased", ids, until, tied, at);
};

struct Extended {
  Ids ids{};
  Timestamp until{};
  Timestamp at{};
  PERDURE_RECORD("perdure.queue.extended", ids, until, at);
};

enum class Cause : std::uint8_t { Released, Expired, Disconnected, Due, Requeued, Buried, PutBack };

/// The messages wait in their queues again.
struct Returned {
  Ids ids{};
  Cause cause = Cause::Released;
  std::optional<std::uint32_t> priority{};
  Duration delay{};
  Timestamp at{};
  PERDURE_RECORD("perdure.queue.returned", ids, cause, priority, delay, at);
};

struct Died {
  Ids ids{};
  Cause cause = Cause::Buried;
  std::optional<std::uint32_t> priority{};
  PERDURE_RECORD("perdure.queue.died", ids, cause, priority);
};

/// The contents of these messages cannot be read, so they are dead letters without one.
struct Damaged {
  Ids ids{};
  PERDURE_RECORD("perdure.queue.damaged", ids);
};

struct Deleted {
  Ids ids{};
  PERDURE_RECORD("perdure.queue.deleted", ids);
};

/// The part of a message that is kept in the journal alone.
struct Content {
  std::uint64_t id = 0;
  std::string body{};
  std::string key{};
  Timestamp sentAt{};
  PERDURE_RECORD("perdure.queue.content", id, body, key, sentAt);
};

/// Copies of contents, by id, so that the older events that hold them can be deleted.
struct Rewritten {
  std::vector<Content> contents{};
  std::optional<Digest> digest{};
  PERDURE_RECORD("perdure.queue.rewritten", contents, digest);
};

/// The events up to this one have been deleted.
struct Trimmed {
  std::uint64_t upTo = 0;
  PERDURE_RECORD("perdure.queue.trimmed", upTo);
};

/// The wall clock has been set, and is now this far ahead of the broker's.
struct ClockSet {
  Timestamp::duration wallAhead{};
  PERDURE_RECORD("perdure.queue.clockSet", wallAhead);
};

template <template <class...> class List>
using EveryEvent = List<Sent, Leased, Extended, Returned, Died, Deleted, Rewritten, Trimmed,
                        ProducerOpened, Damaged, ClockSet>;

using Change = EveryEvent<std::variant>;

}  // namespace perdure::queue::detail
