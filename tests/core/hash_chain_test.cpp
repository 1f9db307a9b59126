#include "perdure/core/detail/hash_chain.hpp"

#include "support/catch.hpp"

namespace perdure::detail {
namespace {

struct CountedItem {
  static inline std::size_t hashings = 0;
  static inline std::size_t deletions = 0;

  explicit CountedItem(std::uint64_t itsId) : id(itsId) {}
  CountedItem(const CountedItem&) = delete;
  CountedItem& operator=(const CountedItem&) = delete;
  ~CountedItem() { ++deletions; }

  static std::uint64_t hashOf(std::uint64_t id) { return id * 0x9e3779b97f4a7c15U >> 20U; }
  std::uint64_t hash() const {
    ++hashings;
    return hashOf(id);
  }

  std::uint64_t id;
  CountedItem* nextInBucket = nullptr;
};

TEST_CASE("a hash chain grows a little with each insertion, and has all its items meanwhile") {
  HashChain<CountedItem> table;
  const auto find = [&](std::uint64_t id) {
    return table.find(CountedItem::hashOf(id),
                      [&](const CountedItem& item) { return item.id == id; });
  };
  std::size_t mostHashings = 0;
  bool intact = true;
  // It ends in the middle of a growth.
  for (std::uint64_t id = 0; table.size() < 65'536 + 10; ++id) {
    CountedItem::hashings = 0;
    table.insert(*new CountedItem(id));
    mostHashings = std::max(mostHashings, CountedItem::hashings);
    CountedItem* older = find(id / 2);
    intact = intact && find(id) != nullptr && older != nullptr;
    if (older == nullptr) continue;
    table.erase(*older);
    intact = intact && find(id / 2) == nullptr;
    table.insert(*older);
  }
  CHECK(intact);
  CHECK(mostHashings < 1000);
  std::size_t visited = 0;
  table.forEach([&](const CountedItem& /*item*/) { ++visited; });
  CHECK(visited == table.size());
  CountedItem::deletions = 0;
  table.deleteAll();
  CHECK(CountedItem::deletions == visited);
}

}  // namespace
}  // namespace perdure::detail
