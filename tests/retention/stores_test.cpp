// Indexes, purges and registered readers in real journals, and through the journal tool.
#include "lineage/stores.hpp"
#include "retention/orders.hpp"

namespace perdure::test::orders {
namespace {

class RealShop : public Desk<RealShop> {
 public:
  explicit RealShop(const std::string& journal, PersistenceOptions options = {})
      : system_(must(System::start({.journal = journal, .logLevel = LogLevel::Error}))) {
    system_->host<Order>("order", options);
  }
  template <class T>
  Result<T> blockOn(Task<Result<T>> task) {
    return system_->blockOn(std::move(task));
  }
  System& system() { return *system_; }

 private:
  std::unique_ptr<System> system_;
};

/// A deletion catches up on the system's own threads, and nothing tells of it.
Task<Result<void>> untilFirstIsDeleted(System& system) {
  for (;;) {
    const auto events = co_await system.eventsById<Noted>("order", "a").poll();
    if (!events) co_return {};
    co_await sleep(2ms);
  }
}

/// Stores "secret" in every way that an entity can, and then purges it.
void storeAndPurge(RealShop& shop) {
  shop.note("gone", {"secret"});
  shop.snapshot("gone");
  const ActorRef<Order> nowhere = shop->entities<Order>("absent")["x"];
  shop.write("gone", [=](Order& order) {
    order.persistAsync(order.deliver<Note>(nowhere, "unsettled"),
                       order.indexAs("state", "secret", "secret"),
                       order.schedule<Note>("secret", order.now() + 1h, "secret"));
  });
  shop.write("gone", [](Order& order) {
    order.persistAsync(noted("secret"),
                       order.schedule<Note>("secret2", order.now() + 1h, "secret"));
    order.persistAsync(order.purge(), noted("farewell"));
  });
}

TEST_CASE("indexes, purges and readers pass through exports and backups, between all journals") {
  Stores stores;
  const std::string original = stores.freshAddress(GENERATE(storeKinds()));
  {
    RealShop shop(original);
    shop.write("a", [](Order& order) {
      order.persistAsync(noted("a1"), order.indexAsEach("state", {"new", "unpaid"}, "9.99"));
    });
    shop.get(shop->tagReader("sales", "orders").save(shop.offsetAfter(shop.tagged(), 1)));
    storeAndPurge(shop);
  }
  const std::string exported = stores.shell(R"(perdure journal export "$1" -)", {original});
  CHECK(mentions(exported, "unsettled"));
  CHECK_FALSE(mentions(exported, "secret"));

  Texts copies{original, stores.directory / "backup", stores.copyOf(original, StoreKind::Lmdb)};
  stores.shell(R"(perdure journal backup "$1" backup)", {original});
#ifdef PERDURE_POSTGRES_BIN
  copies.push_back(stores.copyOf(original, StoreKind::Postgres));
#endif
  for (const std::string& copy : copies) {
    CAPTURE(copy);
    stores.shell(R"(perdure journal verify "$1")", {copy});
    CHECK(stores.shell(R"(perdure journal export "$1" -)", {copy}).size() == exported.size());
    RealShop shop(copy);
    CHECK(shop.listed("state") == Texts{"new a 9.99", "unpaid a 9.99"});
    CHECK(shop.notes("gone") == Texts{"farewell"});
    CHECK(shop.read(shop.tagged(shop.get(shop->tagReader("sales", "orders").open()))) ==
          Texts{"farewell"});
  }
}

TEST_CASE("an erasure after a purge leaves the entity's data in none of the store's files") {
  Stores stores;
  RealShop shop(stores.directory / "store");
  storeAndPurge(shop);
  CHECK(stores.tryShell("grep -rq secret store").status == 0);
  shop.get(shop->eraseDeleted());
  CHECK(stores.tryShell("grep -rq secret store").status == 1);
  CHECK(shop.read(shop.tagged()) == Texts{"farewell"});
}

#ifdef PERDURE_POSTGRES_BIN
TEST_CASE("on PostgreSQL a purge deletes the rows, and joins its positions into ranges") {
  PostgresServer& server = PostgresServer::shared();
  const std::string schema = server.freshSchema();
  RealShop shop(server.address(schema));
  shop.note("early", {"secret"});
  storeAndPurge(shop);
  shop.forget("early");
  CHECK(server.sql(fmt::format(R"(
      select (select count(*) from {0}.runs where position('secret' in frames) > 0),
             (select count(*) from {0}.snapshots), (select count(*) from {0}.index_entries),
             (select count(*) from {0}.tagged))",
                               schema)) == "0|0|0|1");
  CHECK(server.sql(fmt::format("select first_position, last_position from {}.purged_positions",
                               schema)) == "1|3");
}
#endif

TEST_CASE("the journal tool lists a reader and drops it, and deletion then catches up") {
  Stores stores;
  const std::string journal = stores.freshAddress(GENERATE(storeKinds()));
  {
    RealShop shop(journal, {.snapshotEvery = 0, .deleteEventsOnSnapshot = true});
    shop.get(shop->tagReader("old", "orders").open());
    for (const char* text : {"1", "2"}) {
      shop.note("a", {text});
      shop.snapshot("a");
    }
    CHECK(shop.kept("a") == Texts{"1", "2"});
  }
  auto line = nlohmann::json::parse(stores.shell(R"(perdure journal readers "$1")", {journal}));
  CHECK(line.erase("saved") == 1);
  CHECK(line == nlohmann::json{{"reader", "old"}, {"tag", "orders"}, {"position", 0}, {"last", 2}});
  CHECK(mentions(stores.tryShell(R"(perdure journal drop-reader "$1" other)", {journal}).errors,
                 "no reader is registered"));
  CHECK(stores.tryShell("perdure journal drop-reader absent old").status != 0);
  CHECK_FALSE(fs::exists(stores.directory / "absent"));
  stores.shell(R"(perdure journal drop-reader "$1" old)", {journal});
  CHECK(stores.shell(R"(perdure journal readers "$1")", {journal}).empty());

  RealShop shop(journal);
  shop.get(timeout(1min, untilFirstIsDeleted(shop.system())));
  CHECK(shop.kept("a") == Texts{"2"});
}

}  // namespace
}  // namespace perdure::test::orders
