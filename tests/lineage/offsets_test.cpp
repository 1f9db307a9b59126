// Queries that resume from a place which was kept outside the store, across restores.
#include "lineage/stores.hpp"
#include "perdure/perdure.hpp"

namespace perdure::test {
namespace {

struct Sold {
  std::int64_t item = 0;
  std::vector<std::string> tags() const { return {"sales"}; }
  PERDURE_RECORD("shop.sold", item);
};
struct Till {
  using Events = perdure::Events<Sold>;
  std::int64_t count = 0;
  void apply(const Sold&) { ++count; }
  PERDURE_RECORD("shop.till", count);
};
using Sales = std::vector<Stored<Sold>>;
using Items = std::vector<std::int64_t>;
struct ReadOwn {
  using Reply = Sales;
  std::uint64_t first = 0;
};
struct Forget {};

class Shop : public PersistentActor<Till, Messages<Sold, ReadOwn, Forget>> {
 public:
  Task<void> handle(Sold sold) { co_await persist(sold); }
  Task<Result<Sales>> handle(ReadOwn read) { return readEvents<Sold>(read.first, 100); }
  Task<Result<void>> handle(Forget) {
    PERDURE_CHECK(co_await saveSnapshot());
    co_return co_await deleteEvents(lastEventNumber());
  }
};

/// A system with one shop.
class Town {
 public:
  Town(const std::string& journal, bool byTag)
      : system_(must(System::start({.journal = journal, .logLevel = LogLevel::Error}))),
        shop_(system_->host<Shop>("shop")["main"]),
        byTag_(byTag) {}

  System* operator->() const { return system_.get(); }
  template <class M>
  auto ask(M message) {
    return must(system_->blockOn(shop_.ask(std::move(message))));
  }
  /// Gives the offset of the last.
  Offset sell(const Items& items) {
    for (const std::int64_t item : items) ask(Sold{item});
    EventStream<Sold> all = after({});
    all.skipDeleted();
    return must(system_->blockOn(all.poll())).back().offset;
  }
  EventStream<Sold> after(const Offset& offset) {
    return byTag_ ? system_->eventsByTag<Sold>("sales", offset)
                  : system_->eventsById<Sold>("shop", "main", offset);
  }
  EventStream<Sold> afterNumber(std::uint64_t number) {
    return system_->eventsById<Sold>("shop", "main", number);
  }
  Result<Items> read(EventStream<Sold> stream) {
    return system_->blockOn(stream.poll()).map([](const Sales& sales) {
      Items items;
      for (const auto& sale : sales) items.push_back(std::get<Sold>(sale.event).item);
      return items;
    });
  }
  Result<Items> resume(const Offset& offset) { return read(after(offset)); }

 private:
  std::unique_ptr<System> system_;
  ActorRef<Shop> shop_;
  bool byTag_;
};

TEST_CASE_METHOD(Stores, "an offset holds in every store that has its history, and in no other") {
  const bool byTag = GENERATE(true, false);
  const StoreKind kind = GENERATE(storeKinds());
  const std::string original = freshAddress(kind);
  const Offset early = Town(original, byTag).sell({1});
  const Offset atBackup = Town(original, byTag).sell({2});
  const std::string restored = copyOf(original, kind);
  const std::string sibling = copyOf(original, kind);
  const Offset lost = Town(original, byTag).sell({3});
  const Offset ofSibling = Town(sibling, byTag).sell({3});

  Offset own;
  {
    Town town(restored, byTag);
    CHECK(failsWith(town.resume(lost), ErrorCode::Invalid, "has been restored"));
    CHECK(must(town->blockOn(town.after(early).poll())).at(0).offset == atBackup);
    own = town.sell({13});
    town.sell({14});
    CHECK(must(town.resume(atBackup)) == Items{13, 14});
    CHECK(must(town.resume(own)) == Items{14});
    CHECK(failsWith(town.resume(lost), ErrorCode::Invalid, "from generation 0"));
    CHECK(failsWith(town.resume(ofSibling), ErrorCode::Invalid, "from generation 1"));
  }
  CHECK(failsWith(Town(original, byTag).resume(own), ErrorCode::Invalid, "from generation 1"));

  Town again(copyOf(restored, kind), byTag);
  again.sell({25});
  CHECK(must(again.resume(early)) == Items{2, 13, 14, 25});
  CHECK(must(again.resume(own)) == Items{14, 25});
  // With the events gone, only the branch points can tell.
  again.ask(Forget{});
  CHECK(failsWith(again.resume(lost), ErrorCode::Invalid, "has been restored"));
  CHECK(failsWith(again.resume(own), ErrorCode::NotFound, "deleted"));
}

TEST_CASE_METHOD(Stores, "a bare number holds up to the first restore, and beyond if vouched for") {
  const StoreKind kind = GENERATE(storeKinds());
  const std::string original = freshAddress(kind);
  Town(original, false).sell({1, 2});
  Town town(copyOf(original, kind), false);
  EventStream<Sold> ahead = town.afterNumber(3);
  CHECK(failsWith(town.read(ahead), ErrorCode::Invalid, "no such event"));
  const Offset last = town.sell({13, 14});

  CHECK(failsWith(town.read(ahead), ErrorCode::Invalid, "no such event"));
  CHECK(must(town.read(town.afterNumber(0))) == Items{1, 2, 13, 14});
  CHECK(must(town.read(town.afterNumber(2))) == Items{13, 14});
  CHECK(failsWith(town.read(town.afterNumber(3)), ErrorCode::Invalid, "resume by Stored::offset"));
  CHECK(must(town.resume(Offset::vouchedNumber(3))) == Items{14});
  for (const std::uint64_t number : {std::uint64_t{5}, ~std::uint64_t{0}}) {
    CHECK(
        failsWith(town.resume(Offset::vouchedNumber(number)), ErrorCode::Invalid, "no such event"));
  }
  CHECK(town.ask(ReadOwn{4}).at(0).offset == last);
  CHECK(town.ask(ReadOwn{9}).empty());
}

TEST_CASE_METHOD(Stores, "an offset is refused after a rollback that began no generation") {
  const bool byTag = GENERATE(true, false);
  const std::string address = directory / "db";
  const Offset kept = Town(address, byTag).sell({1});
  shell("cp -a db snapshot");
  const Offset lost = Town(address, byTag).sell({2, 3});
  // As a volume's snapshot does, this brings back every file, and keeps the data's inode.
  shell("rm db/epoch.*; cp -a snapshot/. db");
  REQUIRE(stats(address)["copy"] == false);

  Town town(address, byTag);
  CHECK(failsWith(town.resume(lost), ErrorCode::Invalid, "no such event"));
  town.sell({12, 3, 14});
  CHECK(failsWith(town.resume(lost), ErrorCode::Invalid, "rolled back"));
  CHECK(must(town.resume(kept)) == Items{12, 3, 14});
}

TEST_CASE_METHOD(Stores, "an offset of 0.1 holds as far as generation 0 reaches") {
  const std::string original = freshAddress(StoreKind::Lmdb);
  Town(original, true).sell({1, 2});
  const std::string id(must(open(original))->storeId());
  const auto released = [&](char position) {
    return must(Codec<Offset>::fromStored(position + std::string(7, '\0') + '\x10' + id + "sales"));
  };
  CHECK(must(Town(original, true).resume(released(1))) == Items{2});
  Town town(copyOf(original, StoreKind::Lmdb), true);
  town.sell({13, 14});
  CHECK(must(town.resume(released(2))) == Items{13, 14});
  CHECK(failsWith(town.resume(released(3)), ErrorCode::Invalid, "has been restored"));
}

TEST_CASE_METHOD(Stores, "an offset of another actor or a tag, or one cut short, is refused") {
  Town town(freshAddress(StoreKind::Lmdb), false);
  const Offset offset = town.sell({1});
  CHECK(failsWith(town.read(town->eventsById<Sold>("shop", "other", offset)), ErrorCode::Invalid,
                  "not of shop/other"));
  for (const Offset& ofActor : {offset, Offset::vouchedNumber(1)}) {
    CHECK(failsWith(town.read(town->eventsByTag<Sold>("sales", ofActor)), ErrorCode::Invalid,
                    "not of the tag"));
  }
  const std::string& bytes = Codec<Offset>::toStored(offset);
  for (std::size_t size = 1; size < bytes.size(); ++size) {
    CHECK(failsWith(town.resume(must(Codec<Offset>::fromStored(bytes.substr(0, size)))),
                    ErrorCode::Invalid, "not of"));
  }
}

}  // namespace
}  // namespace perdure::test
