// The persistent actor of these tests.
#pragma once

#include <cstdint>

#include "perdure/perdure.hpp"

namespace perdure::test {

struct Add {
  std::int64_t amount = 0;
  PERDURE_RECORD("tally.add", amount);
};
struct AddAsync {
  std::int64_t amount = 0;
};
struct Total {
  using Reply = std::int64_t;
};
/// Delivers `times` ones to `to`, and waits until they are settled.
struct Pass {
  ActorRef<Messages<Add>> to;
  int times = 0;
};

struct Sum {
  using Events = perdure::Events<Add>;
  std::int64_t total = 0;
  void apply(const Add& add) { total += add.amount; }
};

class Tally : public PersistentActor<Sum, Messages<Add, AddAsync, Total, Pass>> {
 public:
  Task<void> handle(Add add) { co_await persist(add); }
  Task<void> handle(AddAsync add) { co_await persistAsync<Add>(add.amount); }
  Task<std::int64_t> handle(Total) { co_return state().total; }
  Task<void> handle(Pass pass) {
    for (int time = 0; time < pass.times; ++time) persistAsync(deliver(pass.to, Add{1}));
    co_await unconfirmedAtMost(0);
  }
};

}  // namespace perdure::test
