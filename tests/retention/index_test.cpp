#include "retention/orders.hpp"

namespace perdure::test::orders {
namespace {

void list(SimulatedShop& shop, std::string_view id, const std::string& key) {
  shop.write(id, [key](Order& order) { order.persistAsync(order.indexAs("state", key)); });
}

TEST_CASE("an order moves from one key to another in one step, and no other order with it") {
  SimulatedShop shop;
  for (const char* id : {"b", "a"}) {
    shop.write(id, [](Order& order) {
      order.persistAsync(noted("placed"), order.indexAs("state", "unpaid", "9.99"),
                         order.indexAsEach("item", {"pen", "ink", "pen"}));
    });
  }
  CHECK(shop.listed("state") == Texts{"unpaid a 9.99", "unpaid b 9.99"});
  list(shop, "b", "paid");
  shop.write("a", [](Order& order) { order.persistAsync(order.unindex("item")); });

  shop.node.restart();
  CHECK(shop.listed("state") == Texts{"paid b", "unpaid a 9.99"});
  CHECK(shop.listed("item") == Texts{"ink b", "pen b"});
  CHECK(shop.listed("unused").empty());
  CHECK(shop->metrics().recoveries == 0);
  CHECK(shop.notes("b") == Texts{"placed"});
}

TEST_CASE("a query of an index narrows by key, prefix and range, and reads on in pages") {
  SimulatedShop shop;
  const Texts keys{"", "paid", "paid", "paid-late", "paie", "\xff\xff"};
  for (std::size_t id = 0; id < keys.size(); ++id) list(shop, std::to_string(id), keys[id]);
  const IndexQuery all = shop->index("state");
  CHECK(shop.listed(all.withKey("paid")) == Texts{"paid 1", "paid 2"});
  CHECK(shop.listed(all.withKey("")) == Texts{" 0"});
  CHECK(shop.listed(all.withPrefix("paid")) == Texts{"paid 1", "paid 2", "paid-late 3"});
  CHECK(shop.listed(all.withPrefix("\xff")) == Texts{"\xff\xff 5"});
  CHECK(shop.listed(all.withPrefix("")).size() == keys.size());
  CHECK(shop.listed(all.from("paid-").below("q")) == Texts{"paid-late 3", "paie 4"});
  CHECK(shop.listed(all.below("")).empty());
  CHECK(shop.listed(all.withKey("paid").withKey("paie")).empty());

  const IndexQuery paid = all.withPrefix("paid");
  const IndexEntry first = shop.get(paid.read(1)).at(0);
  CHECK(first == IndexEntry{"paid", "order", "1", ""});
  list(shop, "1", "gone");
  CHECK(shop.listed(paid.after(first)) == Texts{"paid 2", "paid-late 3"});
}

TEST_CASE("an entry is stored with its write's events, or not at all") {
  SimulatedShop shop;
  list(shop, "a", "unpaid");
  const bool lands = GENERATE(false, true);
  shop.node.failNextCommit(lands ? CommitFailure::AfterLanding : CommitFailure::BeforeLanding);
  CHECK_FALSE(shop.run(shop.writing("a", [](Order& order) {
    order.persistAsync(noted("paid"), order.indexAs("state", "paid"));
  })));
  const bool stored = !shop.notes("a").empty();
  CHECK(stored == lands);
  CHECK(shop.listed("state") == Texts{stored ? "paid a" : "unpaid a"});
}

TEST_CASE("an entry over a limit refuses its write before anything is applied") {
  SimulatedShop shop;
  const auto refusal = [&](std::string_view id, const std::string& index, const Texts& keys,
                           const std::string& value) {
    const Result<void> outcome = shop.run(shop.writing(id, [=](Order& order) {
      order.persistAsync(noted("x"), order.indexAsEach(index, keys, value));
    }));
    CHECK(shop.notes(id).empty());
    return outcome;
  };
  Texts many;
  for (int key = 0; key < 65; ++key) many.push_back(std::to_string(key));
  const std::string most(255, 'x');
  CHECK(failsWith(refusal("a", "", {"k"}, ""), ErrorCode::Invalid, "name of an index"));
  CHECK(failsWith(refusal("a", most, {"k"}, ""), ErrorCode::TooLarge, "name of an index"));
  CHECK(failsWith(refusal("a", "i", {most + 'x'}, ""), ErrorCode::TooLarge, "bytes of a key"));
  CHECK(failsWith(refusal("a", "i", many, ""), ErrorCode::TooLarge, "keys of one actor"));
  CHECK(failsWith(refusal("a", "i", {"k"}, std::string(1025, 'v')), ErrorCode::TooLarge, "value"));
  CHECK(failsWith(refusal(most, "i", {most}, ""), ErrorCode::TooLarge, "together"));
  CHECK(shop.listed("i").empty());

  CHECK(failsWith(shop.run(shop->index("").read()), ErrorCode::Invalid, "name of an index"));
  CHECK(failsWith(shop.run(shop->index("i").read(0)), ErrorCode::Invalid, "1 to 10000"));
  CHECK(failsWith(shop.run(shop->index("i").read(10'001)), ErrorCode::Invalid, "after()"));
  CHECK(failsWith(shop.run(IndexQuery().read()), ErrorCode::Invalid, "empty"));
}

}  // namespace
}  // namespace perdure::test::orders
