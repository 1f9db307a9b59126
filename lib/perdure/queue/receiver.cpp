#include "perdure/actor/detach.hpp"
#include "perdure/queue/client.hpp"
#include "perdure/queue/detail/broker_client.hpp"
#include "perdure/runtime/random_number.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::queue {
namespace {

/// How long a Withdraw is tried. A shutdown waits for it, even if the broker is down.
constexpr Duration withdrawalTime = std::chrono::seconds(2);

std::uint64_t newReceiveId() { return randomNumber() | 1U; }

Task<Result<void>> withdraw(detail::BrokerClient client, std::uint64_t id) {
  client.stopReporting();  // what `onRetry` refers to may go with the Receiver
  const Withdraw request{id};
  auto asking = timeout(withdrawalTime, client.ask(&request));
  // After a failure the messages, if there were any, come back at their visibility timeout.
  [[maybe_unused]] const auto outcome = co_await std::move(asking);
  co_return {};
}

}  // namespace

Receiver::Receiver(std::vector<Broker> brokers, std::string queue, ClientOptions options)
    : client_(std::make_unique<detail::BrokerClient>(std::move(brokers), std::move(options))),
      queue_(std::move(queue)) {}
Receiver::Receiver(Receiver&& other) noexcept = default;
Receiver& Receiver::operator=(Receiver&& other) noexcept = default;
Receiver::~Receiver() = default;

Task<Result<std::vector<Received>>> Receiver::receive(std::uint32_t limit,
                                                      std::optional<Duration> visibility) {
  return poll(limit, Duration::max(), visibility);
}

Task<Result<std::vector<Received>>> Receiver::poll(std::uint32_t limit, Duration wait,
                                                   std::optional<Duration> visibility) {
  for (wait = std::max(wait, Duration::zero());;) {
    Receive request{queue_, limit, std::min(wait, detail::longestPoll), visibility, newReceiveId()};
    const auto withdrawAttempt = [this, &request] {
      detach(queue_, withdraw(*client_, std::exchange(request.id, newReceiveId())));
    };
    auto messages = co_await client_->ask(&request, request.wait, withdrawAttempt);
    wait -= request.wait;
    if (!messages || !messages->empty() || wait == Duration::zero()) co_return messages;
  }
}

Task<Result<std::vector<Stale>>> Receiver::remove(std::vector<Receipt> receipts) {
  const Delete request{std::move(receipts)};
  co_return co_await client_->ask(&request);
}

Task<Result<std::vector<Stale>>> Receiver::release(std::vector<Receipt> receipts, Duration delay) {
  const Release request{std::move(receipts), delay};
  co_return co_await client_->ask(&request);
}

Task<Result<std::vector<Stale>>> Receiver::putBack(std::vector<Receipt> receipts) {
  const Release request{.receipts = std::move(receipts), .attempted = false};
  co_return co_await client_->ask(&request);
}

Task<Result<std::vector<Stale>>> Receiver::extend(std::vector<Receipt> receipts,
                                                  Duration visibility) {
  const Extend request{std::move(receipts), visibility};
  co_return co_await client_->ask(&request);
}

std::vector<Receipt> receiptsOf(const std::vector<Received>& messages) {
  std::vector<Receipt> receipts;
  receipts.reserve(messages.size());
  for (const auto& message : messages) receipts.push_back(message.receipt);
  return receipts;
}

}  // namespace perdure::queue
