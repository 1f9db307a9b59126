#include "retention/orders.hpp"

namespace perdure::test::orders {
namespace {

const Texts sixNotes{"1", "2", "3", "4", "5", "6"};
/// What `deleting` leaves of those.
const Texts lastNotes{"5", "6"};

TEST_CASE("automatic deletion waits for a registered reader, and catches up without the entity") {
  SimulatedShop shop(deleting);
  const bool byTag = GENERATE(false, true);
  const auto reader = [&] {
    return byTag ? shop->tagReader("sales", "orders") : shop->actorReader("sales", "order", "a");
  };
  const auto stream = [&](const Offset& after) {
    return byTag ? shop.tagged(after) : shop.eventsOf("a", after);
  };
  CHECK(shop.get(reader().open()) == Offset());
  shop.noteSlowly("a", sixNotes);
  shop.rest();
  CHECK(shop.read(stream({})) == sixNotes);

  shop.get(reader().save(shop.offsetAfter(stream({}), 1)));
  shop.node.restart();
  shop.rest();
  const Offset resumed = shop.get(reader().open());
  CHECK(shop.read(stream(resumed)) == Texts{"2", "3", "4", "5", "6"});

  shop.get(reader().save(shop.offsetAfter(stream(resumed), 5)));
  shop.node.restart();
  shop.rest();
  CHECK(shop.kept("a") == lastNotes);
  CHECK(shop->metrics().recoveries == 0);
  CHECK(shop.notes("a") == sixNotes);
}

TEST_CASE("a reader holds back only the events that it reads") {
  SimulatedShop shop(deleting);
  shop.get(shop->tagReader("audit", "refunds").open());
  shop.get(shop->actorReader("audit", "order", "other").open());
  shop.noteSlowly("a", sixNotes);
  CHECK(shop.kept("a") == lastNotes);

  shop.write("b", [](Order& order) { order.persistAsync(noted("1"), noted("2", {"refunds"})); });
  shop.noteSlowly("b", {"3", "4", "5", "6"});
  shop.rest();
  CHECK(shop.kept("b") == Texts{"2", "3", "4", "5", "6"});
}

TEST_CASE("readers that are always behind, on two tags, hold nothing back for good") {
  SimulatedShop shop(deleting);
  const Texts tags{"x", "y"};
  for (const std::string& tag : tags) shop.get(shop->tagReader("slow", tag).open());
  constexpr std::size_t lag = 5;
  for (std::size_t count = 1; count <= 30; ++count) {
    shop.write("a", [&](Order& order) { order.persistAsync(noted("n", tags)); });
    shop.rest();
    if (count <= lag) continue;
    for (const std::string& tag : tags) {
      const RegisteredReader reader = shop->tagReader("slow", tag);
      shop.get(reader.save(shop.offsetAfter(shop.tagged(shop.get(reader.open()), tag), 1)));
    }
  }
  CHECK(shop.kept("a").size() <= 3 * lag);
}

TEST_CASE("deletion waits for the slowest reader, also one that came while it was waiting") {
  SimulatedShop shop(deleting);
  const RegisteredReader first = shop->tagReader("first", "orders");
  shop.get(first.open());
  shop.noteSlowly("a", sixNotes);
  const RegisteredReader second = GENERATE(false, true) ? shop->tagReader("second", "orders")
                                                        : shop->actorReader("second", "order", "a");
  shop.get(second.open());
  shop.get(first.save(shop.offsetAfter(shop.tagged(), 6)));
  shop.rest();
  CHECK(shop.kept("a") == sixNotes);
  shop.get(second.drop());
  shop.rest();
  CHECK(shop.kept("a") == lastNotes);
}

TEST_CASE("an abandoned reader shows in the metrics, and can be listed and dropped") {
  SimulatedShop shop(deleting);
  shop.get(shop->tagReader("old", "orders").open());
  shop.get(shop->actorReader("old", "order", "0").open());
  // More deletions wait than are carried out at once.
  constexpr int count = 70;
  for (int id = 0; id < count; ++id) shop.noteSlowly(std::to_string(id), {"1", "2", "3", "4"});
  shop.node.restart();
  shop.simulation.advance(1h);
  CHECK(shop->metrics().readers == 2);
  CHECK(shop->metrics().readerLag == 4 * count);
  CHECK(shop->metrics().oldestUnread > 1h);
  CHECK(toPrometheus(shop->metrics()).find("perdure_reader_lag 280\n") != std::string::npos);
  const std::vector<ReaderStatus> readers = shop.get(shop->readers());
  REQUIRE(readers.size() == 2);
  CHECK(Texts{readers[0].name, readers[0].tag, readers[0].kind, readers[0].id} ==
        Texts{"old", "", "order", "0"});
  CHECK((readers[0].behind == 4 && readers[0].oldestUnread > readers[0].saved));
  CHECK((readers[1].tag == "orders" && readers[1].behind == 4 * count));

  shop.get(shop->dropReader("old"));
  CHECK(failsWith(shop.run(shop->dropReader("old")), ErrorCode::NotFound, "old"));
  shop.rest();
  CHECK(shop->metrics().readers == 0);
  CHECK(shop->metrics().oldestUnread == Duration());
  for (int id = 0; id < count; ++id) CHECK(shop.kept(std::to_string(id)) == Texts{"3", "4"});
}

TEST_CASE("a reader with only purged events ahead of it is not behind") {
  SimulatedShop shop(deleting);
  const RegisteredReader reader = shop->tagReader("sales", "orders");
  shop.get(reader.open());
  shop.note("a", {"1", "2", "3"});
  shop.get(reader.save(shop.offsetAfter(shop.tagged(), 3)));
  shop.note("b", {"private"});
  shop.write("a", [](Order& order) { order.persistAsync(noted("4", {})); });
  shop.rest();
  CHECK(shop.kept("a").size() == 4);
  shop.forget("b");
  shop.rest();
  CHECK(shop.kept("a") == Texts{"3", "4"});
  CHECK(shop->metrics().readerLag == 0);
}

TEST_CASE("a reader refuses a name or an offset that it cannot keep") {
  SimulatedShop shop;
  shop.note("a", {"1"});
  const Offset ofTag = shop.offsetAfter(shop.tagged(), 1);
  const auto refuses = [&](const RegisteredReader& reader, const Offset& offset,
                           const char* words) {
    return failsWith(shop.run(reader.save(offset)), ErrorCode::Invalid, words);
  };
  CHECK(refuses(shop->tagReader("r", "other"), ofTag, "not of the tag"));
  CHECK(refuses(shop->actorReader("r", "order", "a"), Offset::vouchedNumber(2), "the last is 1"));
  CHECK(refuses(shop->tagReader("", "orders"), {}, "name"));
  CHECK(refuses(shop->tagReader(std::string(101, 'r'), "orders"), {}, "name"));
  CHECK(refuses(shop->tagReader("r", ""), {}, "a tag has"));
  CHECK(refuses(RegisteredReader(), {}, "empty"));
  CHECK_FALSE(shop.run(shop->actorReader("r", "order", "").open()));
  CHECK(shop.get(shop->readers()).empty());
  CHECK(shop.run(
      shop->actorReader(std::string(100, 'r'), std::string(128, 'k'), std::string(255, 'i'))
          .open()));
}

}  // namespace
}  // namespace perdure::test::orders
