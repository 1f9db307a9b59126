// Entities whose events the tests project.
#pragma once

#include <perdure/perdure.hpp>
#include <perdure/projection/projection.hpp>

#include "support/catch.hpp"

namespace perdure::test::shops {

using namespace std::chrono_literals;
using projection::Phase;
using projection::Projection;
using projection::Status;

struct Sold {
  std::string item;
  static std::vector<std::string> tags() { return {"sales"}; }
  PERDURE_RECORD("shop.sold", item);
};
/// No projection lists it.
struct Robbed {
  static std::vector<std::string> tags() { return {"sales"}; }
  PERDURE_RECORD("shop.robbed");
};
struct Till {
  using Events = perdure::Events<Sold, Robbed>;
  void apply(const Sold&) {}
  void apply(const Robbed&) {}
  PERDURE_RECORD("shop.till");
};

/// One event for each letter, in one write. '?' is a robbery.
struct Sell {
  std::string letters;
};
struct Snapshot {};
struct Forget {};

class Shop : public PersistentActor<Till, Messages<Sell, Snapshot, Forget>> {
 public:
  PersistenceOptions options() const override {
    return {.snapshotEvery = 0, .deleteEventsOnSnapshot = true};
  }
  Task<void> handle(Sell sell) {
    Batch sales;
    for (const char letter : sell.letters) {
      if (letter == '?') {
        sales.add(event<Robbed>());
      } else {
        sales.add(event<Sold>(std::string(1, letter)));
      }
    }
    co_await persist(sales);
  }
  Task<Result<void>> handle(Snapshot) { return saveSnapshot(); }
  Task<void> handle(Forget) { co_await persist(purge()); }
};

inline Task<Result<void>> sell(System& system, std::string letters, std::string_view shop = "a") {
  return system.entities<Shop>("shop")[shop].ask<Sell>(std::move(letters));
}

/// Waits for a status for which `holds` is true.
inline Task<Result<Status>> statusWhen(Projection projection, bool (*holds)(const Status&)) {
  for (;;) {
    PERDURE_TRY(Status status, co_await projection.status());
    if (holds(status)) co_return status;
    co_await sleep(5ms);
  }
}
inline bool isStopped(const Status& status) { return status.live.phase == Phase::Stopped; }
inline bool isRetrying(const Status& status) { return status.live.phase == Phase::Retrying; }
inline bool isRebuilt(const Status& status) {
  return !status.rebuild && status.live.generation > 1;
}
inline bool rebuildHasProblem(const Status& status) {
  return status.rebuild && status.rebuild->problem;
}

inline projection::Problem problemOf(const std::optional<projection::Build>& build) {
  if (!build || !build->problem) throw std::runtime_error("the build has no problem");
  return *build->problem;
}

}  // namespace perdure::test::shops
