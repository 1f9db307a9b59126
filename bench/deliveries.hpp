// The two actors of the delivery benchmarks.
#pragma once

#include "recorder.hpp"

namespace perdure::bench {

struct Produce {
  std::size_t count = 0;
};
struct NoState {
  using Events = perdure::Events<>;
};

/// Stores each message that it is delivered as an event.
class Consumer : public PersistentActor<Tally, Messages<Noted, GetCount>> {
 public:
  Task<void> handle(Noted message) { co_await persistAsync(message); }
  Task<std::uint64_t> handle(GetCount) { co_return state().count; }
};

/// Stores each delivery in a write of its own, and answers once all are settled.
class Producer : public PersistentActor<NoState, Messages<Produce>> {
 public:
  Producer(ActorRef<Consumer> consumer, Job job) : consumer_(std::move(consumer)), job_(job) {}

  Task<void> handle(Produce request) {
    Noted message = Noted::ofSize(job_.eventSize);
    for (std::size_t number = 1; number <= request.count; ++number) {
      message.stamp(number);
      persistAsync(deliver(consumer_, message));
      // A message spends one commit on its way in, one at the consumer, and one being settled.
      if (number % 256 == 0) co_await unconfirmedAtMost(3 * job_.width);
    }
    co_await unconfirmedAtMost(0);
    co_await flush();
  }

 private:
  ActorRef<Consumer> consumer_;
  Job job_;
};

/// With both in one system.
inline Sample deliverAll(const Options& options, const Job& job) {
  Sample sample;
  {
    const auto system = must(System::start(options));
    const auto producer =
        system->spawn<Producer>("producer", system->spawn<Consumer>("consumer"), job);
    must(system->blockOn(producer.ask<Produce>(0U)));
    const auto start = Clock::now();
    must(system->blockOn(producer.withTimeout(patience).ask<Produce>(job.events)));
    sample.value = ratePerSecond(job.events, start);
  }
  const auto system = must(System::start(options));
  const auto consumer = system->spawn<Consumer>("consumer").withTimeout(patience);
  expect(must(system->blockOn(consumer.ask<GetCount>())) == job.events,
         "each message to be stored once and in order");
  return sample;
}

}  // namespace perdure::bench
