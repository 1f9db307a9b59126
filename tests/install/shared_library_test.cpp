// Uses the queue and the test kit, and what a program must share with libperdure.so: the identity
// of a message's type, the running task, and the type of an exception.
#include <iostream>
#include <perdure/perdure.hpp>
#include <perdure/queue/queue.hpp>

using namespace perdure;
using namespace std::chrono_literals;

namespace {

std::string received;
bool sawCancelled = false;

// The first life of the node stores a message, and the second receives it.
Task<Result<void>> app(System& system) {
  PERDURE_TRY(const auto broker, queue::spawnBroker(system, "queue"));
  queue::Receiver receiver({broker}, "mail");
  PERDURE_TRY(const auto messages, co_await receiver.poll(1));
  if (messages.empty()) {
    PERDURE_CHECK(co_await broker.ask<queue::Enqueue>("mail", "to ada"));
  } else {
    received = messages.front().body;
  }
  co_return {};
}

Task<Result<void>> nap() {
  try {
    co_await sleep(1h);
  } catch (const Cancelled&) {
    sawCancelled = true;
    throw;
  }
  co_return {};
}

Task<Result<void>> cutNapShort() { co_return co_await timeout(1s, nap()); }

Result<void> check() {
  Simulation simulation(1);
  auto& node = simulation.addNode("broker", app);
  auto stored = simulation.runUntil([&] { return node.appResult().has_value(); });
  if (!stored) return stored;
  node.restart();
  auto arrived = simulation.runUntil([] { return received == "to ada"; });
  if (!arrived) return arrived;
  if (simulation.blockOn(cutNapShort()) || !sawCancelled) return fail("the nap was not cancelled");
  return {};
}

}  // namespace

int main() {
  const auto result = check();
  if (!result) std::cerr << result.error().message << '\n';
  return result ? 0 : 1;
}
