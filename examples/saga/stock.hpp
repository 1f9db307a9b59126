// The stock of one item: an ordinary persistent actor, which the workflow calls.
#pragma once

#include <perdure/perdure.hpp>
#include <set>

namespace saga {

using namespace perdure;

struct Restock {
  std::int64_t units = 0;
  PERDURE_RECORD("stock.restock", units);
};
struct Reserve {
  std::string order;
  PERDURE_RECORD("stock.reserve", order);
};
struct Release {
  std::string order;
  PERDURE_RECORD("stock.release", order);
};
struct GetAvailable {
  using Reply = std::int64_t;
};

struct Shelf {
  using Events = perdure::Events<Restock, Reserve, Release>;
  std::int64_t units = 0;
  std::set<std::string> holders;
  std::int64_t available() const { return units - std::ssize(holders); }
  void apply(const Restock& event) { units += event.units; }
  void apply(const Reserve& event) { holders.insert(event.order); }
  void apply(const Release& event) { holders.erase(event.order); }
};

struct Stock : PersistentActor<Shelf, Messages<Restock, Reserve, Release, GetAvailable>> {
  Task<void> handle(Restock restock) { co_await persist(restock); }
  Task<Result<void>> handle(Reserve reserve) {
    if (state().available() <= 0) co_return fail("sold out");
    co_await persist(reserve);
    co_return {};
  }
  Task<void> handle(Release release) { co_await persist(release); }
  Task<std::int64_t> handle(GetAvailable) { co_return state().available(); }
};

}  // namespace saga
