// Streams into and out of a queue. Both keep trying through whatever may pass, such as a broker
// that is down or restarting, for as long as it takes: use `timeout` to set a limit.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/queue/broker.hpp"

#pragma GCC visibility push(default)

namespace perdure::queue {
namespace detail {
class BrokerClient;
class SendBuffer;
}  // namespace detail

struct ClientOptions {
  /// A broker that leaves a request unanswered for this long is given up for the next one.
  Duration timeout = std::chrono::seconds(10);
  /// What a Sender holds that is not yet durable, beyond which `send` waits.
  std::size_t bufferedMessages = 2 * maxBatch;
  std::size_t bufferedBytes = std::size_t{4} << 20;
  /// Hears of each failure that is followed by another attempt.
  std::function<void(const Error&)> onRetry{};
  /// How long a Sender's messages are still tried after it has been destroyed.
  Duration linger = std::chrono::minutes(1);
};

/// Sends messages in order, many to a write, and stores each once however often it has to retry.
/// It is for one task at a time, on one thread.
///
/// The messages leave in a task of their own (see `detach`), which goes on for `linger` after the
/// Sender is destroyed. If it cannot store them all, `Options::onDeadLetter` hears of that.
class Sender {
 public:
  /// `brokers` are ways to one and the same broker, such as the nodes that share a journal.
  Sender(std::vector<Broker> brokers, std::string queue, ClientOptions options = {});
  Sender(Sender&& other) noexcept;
  Sender& operator=(Sender&& other) noexcept;
  ~Sender();

  /// Buffers a message, which leaves when the caller next waits. Waits while the buffer is full,
  /// as it becomes when the queue, the broker or the store is. On an error nothing was buffered.
  Task<Result<void>> send(std::string body, std::string key = {},
                          std::uint32_t priority = defaultPriority, Duration delay = {});
  /// Waits until every message so far is durable. After an error the Sender takes no more. With
  /// OutcomeUnknown, some of the messages past `acknowledged` may be stored.
  Task<Result<void>> flush();
  /// How many messages, from the first, are known to be durable.
  std::uint64_t acknowledged() const;
  /// Gives up the messages that are not yet durable; those under way may still be stored. Later
  /// calls fail with Stopped.
  void abandon();

 private:
  std::shared_ptr<detail::SendBuffer> buffer_;
};

/// Is sent only the messages that a call asks for, and holds none itself. Any number of tasks on
/// one thread may use it at once, and it must outlive their calls.
class Receiver {
 public:
  /// `brokers` are ways to one and the same broker.
  Receiver(std::vector<Broker> brokers, std::string queue, ClientOptions options = {});
  Receiver(Receiver&& other) noexcept;
  Receiver& operator=(Receiver&& other) noexcept;
  ~Receiver();

  /// Waits for 1 to `limit` messages. Cancelling withdraws the demand, and puts back the messages
  /// that were on their way with no attempt spent. That takes a task of its own (see `detach`).
  Task<Result<std::vector<Received>>> receive(std::uint32_t limit = 1,
                                              std::optional<Duration> visibility = {});
  /// The same, but gives none once the broker has had none for `wait`.
  Task<Result<std::vector<Received>>> poll(std::uint32_t limit, Duration wait = {},
                                           std::optional<Duration> visibility = {});

  /// These take up to `maxBatch` receipts, end once the change is durable, and give the receipts
  /// that were refused. If an attempt's answer is lost, the next may find them stale.
  Task<Result<std::vector<Stale>>> remove(std::vector<Receipt> receipts);
  Task<Result<std::vector<Stale>>> release(std::vector<Receipt> receipts, Duration delay = {});
  /// Releases messages on which no work was begun, so that no attempt is spent.
  Task<Result<std::vector<Stale>>> putBack(std::vector<Receipt> receipts);
  Task<Result<std::vector<Stale>>> extend(std::vector<Receipt> receipts, Duration visibility);

 private:
  std::unique_ptr<detail::BrokerClient> client_;
  std::string queue_;
};

/// The receipts of `messages`.
std::vector<Receipt> receiptsOf(const std::vector<Received>& messages);

}  // namespace perdure::queue

#pragma GCC visibility pop
