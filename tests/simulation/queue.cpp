// A queue loses no acknowledged message, stores none twice, hands out none that was deleted, keeps
// each key in order, and finds every body while it rewrites and deletes its history.
#include "perdure/queue/queue.hpp"

#include <set>

#include "simulation/workload.hpp"

namespace perdure::simulated::queues {

using namespace std::chrono_literals;

/// What the clients know. An answer can be late, so it is judged by what was known at its request.
struct Knowledge {
  std::set<std::uint64_t> deleted;
  std::map<std::uint64_t, std::uint32_t> latestLease;
  std::map<std::string, std::uint64_t> latestOfKey;
};

class Queues final : public Workload {
 public:
  using Workload::Workload;

  void host(System& system) override {
    if (trial.nodeOf(system) != 0) return;
    broker_ = queue::spawnBroker(system, "broker", options_).value();
    system.expose(broker_);
  }

  Task<void> act(System& system) override {
    const auto broker = brokerFrom(system);
    if (trial.oneIn(2)) {
      co_await enqueue(broker);
      co_return;
    }
    const auto receipts = co_await receive(broker, std::chrono::milliseconds(trial.below(20)));
    if (!receipts || receipts->empty() || trial.oneIn(8)) co_return;
    if (trial.oneIn(4)) co_await sleep(std::chrono::milliseconds(trial.below(60)));
    if (trial.oneIn(5)) {
      const Duration delay = trial.oneIn(3) ? 2s : 0s;
      [[maybe_unused]] const auto mayFail = co_await broker.ask<queue::Release>(*receipts, delay);
    } else {
      [[maybe_unused]] const auto mayFail = co_await remove(broker, *receipts);
    }
  }

  Task<Result<void>> check(System& system) override {
    const auto broker = brokerFrom(system);
    for (;;) {
      PERDURE_TRY(const auto stats, co_await broker.ask<queue::GetStats>());
      if (std::ranges::all_of(stats.queues, [](const auto& q) { return q.bytes == 0; })) break;
      PERDURE_TRY(const auto receipts, co_await receive(broker, 10s));
      if (receipts.empty()) co_return fail("every message is handed out in the end");
      PERDURE_CHECK(co_await remove(broker, receipts));
    }
    std::vector<std::uint64_t> stored;
    for (const auto& entry : tokens_) stored.push_back(entry.second);
    requests_.check(trial, stored);
    co_return {};
  }

 private:
  static std::string bodyOf(std::uint64_t token) {
    return std::to_string(token) +
           std::string(token * 7919 % 12'000, static_cast<char>('a' + token % 26));
  }

  queue::Broker brokerFrom(System& system) {
    if (trial.nodeOf(system) == 0) return broker_.withTimeout(trial.timeout);
    return system.remote<queue::Protocol>(trial.nodes[0]->name() + "/broker")
        .withTimeout(trial.timeout);
  }

  Task<void> enqueue(queue::Broker broker) {
    const auto token = requests_.begin();
    const std::string key(trial.oneIn(2) ? trial.below(4) : 0, 'k');
    const auto priority = static_cast<std::uint32_t>(trial.below(priorities_));
    const Duration delay = trial.oneIn(10) ? 1s : 0s;
    const auto id = co_await broker.ask<queue::Enqueue>("q", bodyOf(token), key, priority, delay);
    requests_.answered(token, id);
  }

  Task<Result<std::vector<queue::Receipt>>> receive(queue::Broker broker, Duration wait) {
    const Knowledge before = known_;
    const auto limit = static_cast<std::uint32_t>(1 + trial.below(4));
    const auto messages = co_await broker.ask<queue::Receive>("q", limit, wait);
    if (!messages) {
      const auto code = messages.error().code;
      trial.expect(code != ErrorCode::Corrupt, "every body is found: " + messages.error().message);
      co_return fail(messages.error());
    }
    trial.expect(messages->size() <= limit, "a receiver gets no more than it asked for");
    for (const auto& message : *messages) see(message, before);
    co_return queue::receiptsOf(*messages);
  }

  void see(const queue::Received& message, const Knowledge& before) {
    const auto id = message.receipt.id;
    const auto token = std::stoull(message.body);
    trial.expect(message.body == bodyOf(token), "a body is intact");
    trial.expect(tokens_.emplace(id, token).first->second == token, "an id is never used again");
    trial.expect(!before.deleted.contains(id), "a deleted message does not come back");
    trial.expect(leases_.emplace(id, message.receipt.lease).second,
                 "an attempt is stored before it is made");
    known_.latestLease[id] = std::max(known_.latestLease[id], message.receipt.lease);
    if (message.key.empty()) return;
    const auto latest = before.latestOfKey.find(message.key);
    trial.expect(latest == before.latestOfKey.end() || latest->second <= id,
                 "a key stays in order");
    known_.latestOfKey[message.key] = std::max(known_.latestOfKey[message.key], id);
  }

  Task<Result<void>> remove(queue::Broker broker, std::vector<queue::Receipt> receipts) {
    std::vector<queue::Receipt> overtaken = receipts;
    std::erase_if(overtaken,
                  [&](auto receipt) { return known_.latestLease[receipt.id] == receipt.lease; });
    PERDURE_TRY(const auto stale, co_await broker.ask<queue::Delete>(receipts));
    for (const auto receipt : receipts) {
      if (std::ranges::find(stale, receipt, &queue::Stale::receipt) != stale.end()) continue;
      trial.expect(std::ranges::find(overtaken, receipt) == overtaken.end(),
                   "a stale receipt is refused");
      known_.deleted.insert(receipt.id);
    }
    co_return {};
  }

  queue::BrokerOptions options_{
      .defaults = {.visibility = 40ms, .maxAttempts = 0, .capacity = 5 + trial.below(200)},
      .cacheBytes = trial.below(50'000),
      .compactionBytes = trial.below(50'000)};
  std::uint64_t priorities_ = trial.oneIn(2) ? 3 : 1000;
  queue::Broker broker_;
  Requests requests_;
  Knowledge known_;
  std::map<std::uint64_t, std::uint64_t> tokens_;
  std::set<std::pair<std::uint64_t, std::uint32_t>> leases_;
};

const Registered<Queues> registered("queue");

}  // namespace perdure::simulated::queues
