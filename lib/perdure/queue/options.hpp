#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "perdure/core/time.hpp"

#pragma GCC visibility push(default)

namespace perdure::queue {

struct QueueOptions {
  /// How long a received message stays hidden, unless its receiver says otherwise.
  Duration visibility = std::chrono::seconds(10);
  /// A message that comes back from this many attempts becomes a dead letter. 0: no limit.
  std::uint32_t maxAttempts = 5;
  /// The most messages in the queue, in whatever state.
  std::uint64_t capacity = 20'000'000;
};

struct BeanstalkOptions {
  /// "host:port" or "unix:PATH". Empty: the protocol is not served.
  std::string listen{};
  /// Allows an address beyond loopback, although the protocol has no authentication.
  bool insecure = false;
  /// At most `maxBodySize`.
  std::size_t maxJobSize = 65'535;
  std::size_t maxConnections = 10'000;
  /// A client that leaves its replies unread for this long is disconnected.
  Duration writeTimeout = std::chrono::seconds(30);
  /// The permissions of a unix socket's file. Whoever may write to it may connect.
  mode_t socketMode = 0600;
  /// What all connections together may buffer, beyond a few KiB each. While that is used up, large
  /// jobs wait their turn.
  std::size_t bufferBytes = std::size_t{64} << 20;
};

struct BrokerOptions {
  QueueOptions defaults{};
  /// Replaces `defaults` for the queues that it names.
  std::map<std::string, QueueOptions> queues{};
  /// The most messages in all queues together. They may also take no more than 40% of
  /// `Options::maxJournalBytes`.
  std::uint64_t capacity = 20'000'000;
  /// The most queues that hold a message.
  std::size_t maxQueues = 10'000;
  /// The most memory for bodies that are likely to be received soon.
  std::size_t cacheBytes = std::size_t{32} << 20;
  /// History is deleted in steps of at least this size, or sooner if the store is full.
  std::size_t compactionBytes = std::size_t{4} << 20;
  BeanstalkOptions beanstalk{};
};

}  // namespace perdure::queue

#pragma GCC visibility pop
