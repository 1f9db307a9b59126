// What crosses threads: channels, ports and offloaded work.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <latch>
#include <memory>
#include <numeric>
#include <thread>
#include <vector>

#include "perdure/runtime/detail/run_on.hpp"
#include "runtime/rig.hpp"

namespace perdure::test {
namespace {

TEST_CASE("a channel holds items in order, up to its capacity") {
  Rig rig;
  const Channel<std::unique_ptr<int>> channel(2);
  CHECK(channel.trySend(std::make_unique<int>(1)));
  CHECK(rig.run(channel.send(std::make_unique<int>(2))));
  CHECK(failsWith(channel.trySend(nullptr), ErrorCode::Full, "capacity of 2"));
  Started third(channel.send(std::make_unique<int>(3)));
  Started fourth(channel.send(std::make_unique<int>(4)));
  rig.settle();
  CHECK_FALSE(third.done());
  for (int expected = 1; expected <= 4; ++expected) {
    CHECK(*must(rig.run(channel.receive())) == expected);
  }
  CHECK(third.finish());
  CHECK(fourth.finish());
}

Task<Result<void>> receiveAndOvertake(Channel<int> channel) {
  PERDURE_CHECK(co_await channel.receive());
  co_return channel.trySend(3);
}

TEST_CASE("a newcomer does not overtake a waiting sender") {
  Rig rig;
  const Channel<int> channel(1);
  must(channel.trySend(1));
  Started waiting(channel.send(2));
  rig.settle();
  CHECK(codeOf(rig.run(receiveAndOvertake(channel))) == ErrorCode::Full);
  CHECK(must(rig.run(channel.receive())) == 2);
}

TEST_CASE("a closed channel refuses senders and gives up what it holds") {
  Rig rig;
  const Channel<int> full(1);
  const Channel<int> empty(1);
  must(full.trySend(1));
  Started sender(full.send(2));
  Started receiver(empty.receive());
  rig.settle();
  full.close();
  empty.close();
  CHECK(codeOf(sender.finish()) == ErrorCode::Stopped);
  CHECK(codeOf(receiver.finish()) == ErrorCode::Stopped);
  CHECK(codeOf(empty.trySend(3)) == ErrorCode::Stopped);
  CHECK(must(rig.run(full.receive())) == 1);
  CHECK(codeOf(rig.run(full.receive())) == ErrorCode::Stopped);
}

TEST_CASE("a channel without capacity says so rather than hang") {
  Rig rig;
  const Channel<int> channel(0);
  CHECK(failsWith(rig.run(channel.send(1)), ErrorCode::Invalid, "at least 1"));
  CHECK(codeOf(rig.run(channel.receive())) == ErrorCode::Invalid);
}

TEST_CASE("an item meant for a receiver that is cancelled or destroyed goes to the next") {
  Rig rig;
  const Channel<int> channel(1);
  auto first = std::make_unique<Started<Result<int>>>(channel.receive());
  Started second(channel.receive());
  rig.settle();
  must(channel.trySend(7));
  if (GENERATE(true, false)) {
    first = nullptr;
  } else {
    first->cancel();
    CHECK(codeOf(first->finish()) == ErrorCode::Cancelled);
  }
  CHECK(must(second.finish()) == 7);
}

TEST_CASE("a send that times out sends nothing and keeps no room") {
  Rig rig;
  const Channel<int> channel(1);
  must(channel.trySend(1));
  CHECK(codeOf(rig.run(timeout(1ms, channel.send(2)))) == ErrorCode::TimedOut);
  CHECK(must(rig.run(channel.receive())) == 1);
  must(channel.trySend(3));
  CHECK(must(rig.run(channel.receive())) == 3);
}

TEST_CASE("whenAny over channels takes one item only") {
  Rig rig;
  const Channel<int> left(1);
  const Channel<int> right(1);
  Started either(whenAny(left.receive(), right.receive()));
  if (GENERATE(true, false)) rig.settle();
  must(left.trySend(1));
  must(right.trySend(2));
  CHECK(must(std::get<0>(either.finish())) == 1);
  CHECK(must(rig.run(right.receive())) == 2);
}

TEST_CASE("a channel may outlive the scheduler that waited on it") {
  const Channel<int> channel(1);
  {
    Rig rig;
    Started receiver(channel.receive());
    rig.settle();
    must(channel.trySend(1));
  }
  CHECK(must(Loop().run(channel.receive())) == 1);
}

Task<Result<void>> sendRange(Channel<int> channel, int first, int count) {
  for (int item = first; item < first + count; ++item) PERDURE_CHECK(co_await channel.send(item));
  co_return {};
}

// The short limit keeps cancellations racing with the senders.
Task<std::vector<int>> receiveAll(Channel<int> channel) {
  std::vector<int> items;
  while (true) {
    const Result<int> item = co_await timeout(20us, channel.receive());
    if (item) items.push_back(*item);
    if (codeOf(item) == ErrorCode::Stopped) co_return items;
  }
}

TEST_CASE("between schedulers each item arrives once, in its sender's order", "[threaded]") {
  constexpr int each = 2000;
  const Channel<int> channel(GENERATE(4, 256));
  const auto send = [&](int first) { must(Loop().run(sendRange(channel, first, each))); };
  const auto receive = [&] { return Loop().run(receiveAll(channel)); };
  std::array receivers{std::async(std::launch::async, receive),
                       std::async(std::launch::async, receive)};
  std::array senders{std::async(std::launch::async, send, 0),
                     std::async(std::launch::async, send, each)};
  for (auto& sender : senders) sender.get();
  channel.close();
  std::vector<int> all;
  for (auto& receiver : receivers) {
    const std::vector<int> items = receiver.get();
    std::array<std::vector<int>, 2> bySender;
    for (const int item : items) bySender.at(item / each).push_back(item);
    for (const auto& ofOne : bySender) CHECK(std::ranges::is_sorted(ofOne));
    all.insert(all.end(), items.begin(), items.end());
  }
  std::ranges::sort(all);
  std::vector<int> expected(std::size_t{2} * each);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(all == expected);
}

TEST_CASE("a plain thread wakes a sleeping scheduler every time", "[threaded]") {
  constexpr int rounds = 500;
  Rig rig;
  const Channel<int> channel(1);
  std::atomic<int> received = 0;
  auto sender = std::async(std::launch::async, [&] {
    for (int item = 0; item < rounds; ++item) {
      must(channel.trySend(item));
      received.wait(item);
    }
    channel.close();
  });
  while (const auto item = rig.run(channel.receive())) {
    received = *item + 1;
    received.notify_one();
  }
  sender.get();
  CHECK(received == rounds);
}

TEST_CASE("a port runs each thread's jobs in order, and frees them once closed", "[threaded]") {
  constexpr int each = 10'000;
  const auto token = std::make_shared<int>();
  std::array<int, 3> next{};
  int outOfOrder = 0;
  std::vector<std::jthread> threads;
  {
    Rig rig;
    for (int& counter : next) {
      threads.emplace_back([&, port = rig.scheduler().port()] {
        for (int job = 0; job < 2 * each; ++job) {
          port->post([&, job, token] { outOfOrder += counter++ != job ? 1 : 0; });
        }
      });
    }
    rig.scheduler().runUntil([&] { return std::ranges::min(next) >= each; });
  }
  threads.clear();
  CHECK(outOfOrder == 0);
  CHECK(token.use_count() == 1);
}

TEST_CASE("offload gives the value or the exception of work on another thread", "[threaded]") {
  Rig rig;
  CHECK(rig.run(offload([] { return std::this_thread::get_id(); })) != std::this_thread::get_id());
  CHECK_THROWS_WITH(rig.run(offload([] { throw std::runtime_error("boom"); })), "boom");
  auto moveOnly = [held = std::make_unique<int>(5)]() mutable { return std::move(held); };
  CHECK(*rig.run(offload(moveOnly)) == 5);

  std::vector<Task<std::string>> tasks;
  for (const char* word : {"one", "two"}) {
    const auto named = [text = std::string(word)] { return text + "!"; };
    tasks.push_back(offload(named));
  }
  const std::vector<std::string> shouted = rig.run(whenAll(std::move(tasks)));
  CHECK(shouted == std::vector<std::string>{"one!", "two!"});
}

TEST_CASE("offloaded work that has begun is awaited, and other work withdrawn", "[threaded]") {
  std::latch begun(1);
  std::latch mayEnd(1);
  Rig rig;
  Started running(offload([&] {
    begun.count_down();
    mayEnd.wait();
    return 1;
  }));
  rig.settle();
  begun.wait();
  for (unsigned worker = 0; worker < 8 + std::thread::hardware_concurrency(); ++worker) {
    rig.platform().sharedWorkers().post([&] { mayEnd.wait(); });
  }
  bool called = false;
  CHECK(codeOf(rig.run(timeout(1ms, offload([&] { called = true; })))) == ErrorCode::TimedOut);
  running.cancel();
  rig.settle();
  CHECK_FALSE(running.done());
  mayEnd.count_down();
  CHECK(running.finish() == 1);
  CHECK(rig.run(detail::runOn(rig.platform().sharedWorkers(), [] { return 2; })) == 2);
  CHECK_FALSE(called);
}

TEST_CASE("destroying a task waits for the work that it offloaded", "[threaded]") {
  std::latch begun(1);
  std::latch destroying(1);
  bool ended = false;
  Rig rig;
  {
    Started running(offload([&] {
      begun.count_down();
      destroying.wait();
      std::this_thread::sleep_for(5ms);
      ended = true;
    }));
    rig.settle();
    begun.wait();
    destroying.count_down();
  }
  CHECK(ended);
  rig.run(sleep(1ms));
}

}  // namespace
}  // namespace perdure::test
