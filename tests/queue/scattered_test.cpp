// Messages that do not leave in the order in which they were stored.
#include <algorithm>
#include <random>

#include "perdure/queue/detail/engine.hpp"
#include "queue/rig.hpp"

namespace perdure::queue {
namespace {

/// A journal in memory, which counts what is read from it.
class CountingContext final : public detail::BrokerContext {
 public:
  const detail::Backlog& backlog() const override { return backlog_; }
  Timestamp wallClock() const override { return Timestamp(1h); }
  void log(LogLevel /*level*/, std::string_view /*text*/) const override {}
  Result<void> admit(detail::Sent& event) override {
    record(event);
    return {};
  }
  Result<void> admit(std::vector<detail::Sent> events) override {
    for (auto& event : events) record(std::move(event));
    return {};
  }
  void record(detail::Change change) override {
    std::visit([this](const auto& event) { backlog_.apply(event); }, change);
    events_.push_back(std::move(change));
  }
  Task<void> durable() override { co_return; }
  bool congested() const override { return false; }
  std::uint64_t storeLimit() const override { return 0; }
  bool storeAtLimit() const override { return false; }
  Task<Result<std::vector<detail::Change>>> read(std::uint64_t first, std::size_t limit) override {
    std::vector<detail::Change> changes;
    for (auto number = first; number < first + limit; ++number) {
      changes.push_back(events_.at(number - 1));
      if (const auto* sent = std::get_if<detail::Sent>(&changes.back()))
        bodiesRead += sent->messages.size();
    }
    co_return changes;
  }
  Task<Result<std::optional<detail::Change>>> readDamaged(std::uint64_t /*number*/) override {
    co_return fail("nothing is damaged");
  }
  Task<Result<void>> snapshot() override { co_return {}; }
  Task<Result<void>> erase(std::uint64_t /*upTo*/) override { co_return {}; }

  std::size_t bodiesRead = 0;

 private:
  detail::Backlog backlog_;
  std::vector<detail::Change> events_;
};

std::string bodyOfMessage(std::uint64_t id) { return std::to_string(id) + std::string(1000, '.'); }

/// The next `count` messages after message `lastId`, with random priorities.
std::vector<Message> scattered(std::uint64_t lastId, std::size_t count, unsigned priorities) {
  std::mt19937 random(lastId);
  std::vector<Message> messages;
  while (messages.size() < count) {
    messages.push_back({.body = bodyOfMessage(++lastId),
                        .priority = static_cast<std::uint32_t>(random() % priorities)});
  }
  return messages;
}

Task<Result<std::size_t>> readsPerMessage(std::size_t cacheBytes, std::size_t perSend,
                                          unsigned priorities) {
  constexpr std::size_t count = 2000;
  CountingContext context;
  const BrokerOptions options{.cacheBytes = cacheBytes};
  detail::Engine engine(context, options);
  for (std::size_t sent = 0; sent < count; sent += perSend)
    PERDURE_CHECK(engine.send({.queue = "q", .messages = scattered(sent, perSend, priorities)}));
  while (const auto* queue = context.backlog().queue("q")) {
    const auto ids = engine.nextBatch(*queue, 2);
    auto batch = engine.lease(ids, 1h, false);
    PERDURE_CHECK(co_await engine.contents().complete(batch));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (batch.contents()[i].body != bodyOfMessage(ids[i])) co_return fail("a wrong body");
    }
    engine.remove(ids);
  }
  co_return (context.bodiesRead + count - 1) / count;
}

TEST_CASE("scattered priorities read a few bodies for each message, however small the cache is") {
  Simulation simulation(1);
  const std::size_t perSend = GENERATE(1U, 500U);
  CHECK(must(simulation.blockOn(readsPerMessage(20'000, perSend, 1000))) <= 8);
  CHECK(must(simulation.blockOn(readsPerMessage(700'000, perSend, 1000))) <= 6);
  CHECK(must(simulation.blockOn(readsPerMessage(700'000, perSend, 1))) <= 2);
}

TEST_CASE("scattered messages keep their order and bodies through compaction and restarts") {
  Rig rig({.cacheBytes = GENERATE(0U, 100'000U), .compactionBytes = 50'000}, GENERATE(1U, 2U));
  std::vector<std::pair<std::uint32_t, std::uint64_t>> expected;
  while (expected.size() < 600) {
    const auto messages = scattered(expected.size(), 100, 50);
    for (const auto& message : messages)
      expected.emplace_back(message.priority, expected.size() + 1);
    must(rig.ask<Send>("q", messages));
  }
  std::ranges::sort(expected);
  for (std::size_t done = 0; done < expected.size();) {
    if (rig.simulation.random(8) == 0) rig.server.restart();
    const auto batch = rig.receive(30);
    REQUIRE_FALSE(batch.empty());
    for (const auto& message : batch)
      REQUIRE(message.body == bodyOfMessage(expected.at(done++).second));
    rig.remove(batch);
  }
}

TEST_CASE("a Send that is stored as many events is stored once, and its repeat gets its answer") {
  Rig rig;
  const auto producer = must(rig.ask<OpenProducer>());
  const auto messages = scattered(0, 50, 1000);
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto accepted = must(rig.ask<Send>("q", messages, producer, 0U));
    CHECK((accepted.firstId == 1 && accepted.count == 50));
    if (attempt == 1) rig.server.restart();
  }
  CHECK(must(rig.ask<Send>("q", messages, producer, 50U)).firstId == 51);
  CHECK(rig.stats().ready == 100);
}

}  // namespace
}  // namespace perdure::queue
