#include <thread>

#include "core/samples.hpp"
#include "perdure/core/detail/compatibility.hpp"
#include "perdure/core/detail/schema_table.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using detail::Schema;
using detail::schemaOf;
using detail::TypeKind;
using detail::TypeNode;

struct Sold {
  std::string sku;
  int price = 0;
  int quantity = 0;
  PERDURE_RECORD("sold", sku, price, quantity);
};

template <class T>
struct Holding {
  T held{};
  PERDURE_RECORD("holding", held);
};

Result<void> checkFor(detail::Purpose purpose, const Schema& stored, const Schema& ours) {
  return mappingOf(stored, ours, purpose).map([](const detail::Mapping*) {});
}
Result<void> checkReadable(const Schema& stored, const Schema& ours) {
  return checkFor(detail::Purpose::EventOrMessage, stored, ours);
}
Result<void> checkMatches(const Schema& stored, const Schema& ours) {
  return checkFor(detail::Purpose::Snapshot, stored, ours);
}

template <class Stored, class Ours>
Result<void> readable() {
  return checkReadable(schemaOf<Stored>(), schemaOf<Ours>());
}

template <class Stored, class Ours>
bool refusedFor(std::string_view words) {
  return failsWith(readable<Stored, Ours>(), ErrorCode::Invalid, words);
}

template <class Ours>
Ours readSold() {
  must(readable<Sold, Ours>());
  return must(decode<Ours>(encode(Sold{"tea", 250, 3})));
}

std::string descriptionOf(const std::vector<TypeNode>& types) {
  return Schema::descriptionOf(types);
}

TypeNode typeNode(TypeKind kind, std::vector<std::uint32_t> parts = {}, std::string name = {}) {
  return {kind, std::move(name), 0, 0, std::move(parts), {}};
}

TEST_CASE("an appended field gets its initialiser from an older record") {
  struct Longer {
    std::string sku;
    int price = 0;
    int quantity = 0;
    std::string currency = "EUR";
    PERDURE_RECORD("sold", sku, price, quantity, currency);
  };
  CHECK(readSold<Longer>().quantity == 3);
  CHECK(readSold<Longer>().currency == "EUR");
  CHECK(readable<Holding<std::vector<Sold>>, Holding<std::vector<Longer>>>());

  SECTION("but an older program refuses the newer record") {
    CHECK(refusedFor<Longer, Sold>("field 'currency' of sold is unknown"));
  }
  SECTION("but an older snapshot does not match") {
    CHECK(failsWith(checkMatches(schemaOf<Sold>(), schemaOf<Longer>()), ErrorCode::Invalid,
                    "field 'currency' of sold is not stored"));
  }
}

TEST_CASE("a field whose rename is declared keeps its value") {
  struct Renamed {
    std::string sku;
    int cents = 0;
    int quantity = 0;
    PERDURE_RECORD("sold", sku, cents, quantity);
    PERDURE_RENAMED(cost -> cents, price -> cents);
  };
  CHECK(readSold<Renamed>().cents == 250);
  CHECK(checkMatches(schemaOf<Sold>(), schemaOf<Renamed>()));
  CHECK(readable<Renamed, Sold>());
}

TEST_CASE("a field that is replaced by another of its type is refused") {
  struct Replaced {
    std::string sku;
    int discount = 0;
    int quantity = 0;
    PERDURE_RECORD("sold", sku, discount, quantity);
  };
  struct Misdeclared {
    std::string sku;
    int discount = 0;
    int count = 0;
    PERDURE_RECORD("sold", sku, discount, count);
    PERDURE_RENAMED(quantity -> discount, price -> count);
  };
  CHECK(refusedFor<Sold, Replaced>("PERDURE_RENAMED(price -> discount)"));
  CHECK(refusedFor<Holding<std::vector<Sold>>, Holding<std::vector<Replaced>>>("'price' of sold"));
  CHECK(refusedFor<Sold, Misdeclared>("'price' of sold has given way to 'discount'"));
  CHECK_FALSE(checkMatches(schemaOf<Sold>(), schemaOf<Replaced>()));
}

TEST_CASE("a record of another version is refused, and version 1 is the default") {
  struct First {
    int held = 0;
    PERDURE_RECORD("holding", held);
    PERDURE_VERSION(1);
  };
  struct Second {
    int held = 0;
    PERDURE_RECORD("holding", held);
    PERDURE_VERSION(2);
  };
  CHECK(&schemaOf<First>() == &schemaOf<Holding<int>>());
  CHECK(refusedFor<First, Second>("it is stored at version 1, and this program has 2"));
  CHECK(refusedFor<Holding<Second>, Holding<First>>("holding is stored at version 2"));
}

TEST_CASE("Retired holds the place of a removed field") {
  struct Shorter {
    Retired sku;
    Retired price;
    int quantity = 0;
    PERDURE_RECORD("sold", sku, price, quantity);
  };
  CHECK(readSold<Shorter>().quantity == 3);
  CHECK(refusedFor<Shorter, Sold>("field 'sku' of sold is stored with retired"));
  CHECK_FALSE(checkMatches(schemaOf<Sold>(), schemaOf<Shorter>()));
}

TEST_CASE("a field changes its type by retiring and coming back at the end") {
  struct Widened {
    std::string sku;
    Retired oldPrice;
    int quantity = 0;
    std::int64_t price = -1;
    PERDURE_RECORD("sold", sku, oldPrice, quantity, price);
  };
  CHECK(readSold<Widened>().price == -1);
}

TEST_CASE("reordered fields are refused by name, even if they have one type") {
  struct Swapped {
    std::string sku;
    int quantity = 0;
    int price = 0;
    PERDURE_RECORD("sold", sku, quantity, price);
  };
  struct Inserted {
    std::string sku;
    int tax = 0;
    int price = 0;
    int quantity = 0;
    PERDURE_RECORD("sold", sku, tax, price, quantity);
  };
  struct Removed {
    std::string sku;
    int quantity = 0;
    PERDURE_RECORD("sold", sku, quantity);
  };
  CHECK(refusedFor<Sold, Swapped>("field 'price' of sold has moved from position 2 to 3"));
  CHECK(refusedFor<Sold, Inserted>("field 'price' of sold has moved from position 2 to 3"));
  CHECK(refusedFor<Sold, Removed>("field 'quantity' of sold has moved from position 3 to 2"));
  CHECK(refusedFor<Holding<std::optional<Sold>>, Holding<std::optional<Swapped>>>("'price'"));
}

TEST_CASE("a retyped field is refused by name, with both types") {
  using std::chrono::milliseconds;
  using std::chrono::seconds;
  CHECK(refusedFor<Holding<int>, Holding<unsigned>>(
      "field 'held' of holding is stored with int32 where this program has uint32"));
  CHECK(refusedFor<Holding<int>, Holding<std::int64_t>>("int64"));
  CHECK(refusedFor<Holding<seconds>, Holding<milliseconds>>("1/1000 s"));
  CHECK(refusedFor<Holding<int>, Holding<std::optional<int>>>("optional<int32>"));
  CHECK(refusedFor<Holding<Sold>, Holding<Point>>("with sold where this program has point"));
  CHECK(refusedFor<Holding<std::vector<int>>, Holding<std::vector<Percent>>>("percent"));
}

TEST_CASE("a variant may gain alternatives at its end and retire others") {
  using Before = Holding<std::variant<int, std::string>>;
  using After = Holding<std::variant<Retired, std::string, Point>>;
  CHECK(readable<Before, After>());
  CHECK(must(decode<After>(encode(Before{5}))).held.index() == 0);
  CHECK(std::get<1>(must(decode<After>(encode(Before{"x"}))).held) == "x");
  CHECK(refusedFor<After, Before>("field 'held'"));
  CHECK(refusedFor<Before, Holding<std::variant<std::string, int>>>("field 'held'"));
}

TEST_CASE("two versions of a recursive type can be compared") {
  struct Labelled {
    std::vector<Labelled> children;
    std::string label;
    PERDURE_RECORD("tree", children, label);
  };
  CHECK(readable<Tree, Labelled>());
  CHECK(refusedFor<Labelled, Tree>("'label'"));
}

TEST_CASE("a description is the same bytes in every build") {
  using namespace std::string_literals;
  const auto int32 = "\x0a\x0c\x08\x03\x12\x00\x18\x20\x20\x00\x2a\x00\x32\x00"s;
  const auto point =
      "\x0a\x19\x08\x14\x12\x05point\x18\x00\x20\x00\x2a\x02\x01\x02\x32\x06\x0a\x01x\x0a\x01y"s;
  CHECK(schemaOf<Point>().description() == "\x01\x0a\x37" + point + int32 + int32);
}

TEST_CASE("a stored description is understood without its type") {
  const auto& ours = schemaOf<Everything>();
  CHECK(must(Schema::intern(ours.description())) == &ours);
  detail::SchemaTable elsewhere(1U << 20U);
  const auto& theirs = *must(elsewhere.intern(ours.description()));
  CHECK(theirs.name() == "everything");
  CHECK(theirs.fingerprint() == ours.fingerprint());
  CHECK(checkMatches(theirs, ours));
}

TEST_CASE("a description that is damaged or from a later release is refused") {
  const std::string whole(schemaOf<Sold>().description());
  for (std::size_t size = 0; size < whole.size(); ++size) {
    CHECK(codeOf(Schema::intern(whole.substr(0, size))) == ErrorCode::Corrupt);
  }
  CHECK(failsWith(Schema::intern("\x03" + whole.substr(1)), ErrorCode::Invalid, "format 3"));
  CHECK(failsWith(Schema::intern("\x02" + whole.substr(1)), ErrorCode::Corrupt, "canonical"));
}

TEST_CASE("a description whose parts do not form a type is refused") {
  const auto refused = [](const std::vector<TypeNode>& types) {
    return failsWith(Schema::intern(descriptionOf(types)), ErrorCode::Corrupt, "do not form");
  };
  CHECK(refused({}));
  CHECK(refused({typeNode(TypeKind{99})}));
  CHECK(refused({typeNode(TypeKind::Signed)}));
  CHECK(refused({typeNode(TypeKind::List, {7})}));
  CHECK(refused({typeNode(TypeKind::List, {0})}));
  CHECK(refused({typeNode(TypeKind::Custom, {0}, "ring")}));
  CHECK(refused({typeNode(TypeKind::Map, {1}), typeNode(TypeKind::Bool)}));
  CHECK(refused({typeNode(TypeKind::Record, {1}, "nameless field"), typeNode(TypeKind::Bool)}));

  TypeNode named = typeNode(TypeKind::Enum, {1});
  named.enumerators = {{0, "A"}, {1, "B"}};
  CHECK(Schema::intern(descriptionOf({named, typeNode(TypeKind::Bool)})));
  CHECK(refused({named, typeNode(TypeKind::String)}));
  named.enumerators = {{0, "A"}, {1, "A"}};
  CHECK(refused({named, typeNode(TypeKind::Bool)}));
  named.enumerators = {{1, "A"}, {0, "B"}};
  CHECK(refused({named, typeNode(TypeKind::Bool)}));

  std::vector<TypeNode> deep;
  for (std::uint32_t part = 1; part < 5000; ++part)
    deep.push_back(typeNode(TypeKind::List, {part}));
  deep.push_back(typeNode(TypeKind::Bool));
  CHECK(refused(deep));
}

TEST_CASE("a full table refuses new descriptions and keeps the old ones") {
  detail::SchemaTable table(3000);
  const auto* const first = must(table.intern(schemaOf<Point>().description()));
  CHECK(failsWith(table.intern(schemaOf<Everything>().description()), ErrorCode::Full, "3000"));
  CHECK(must(table.intern(schemaOf<Point>().description())) == first);
}

TEST_CASE("threads that intern one description get one schema", "[threaded]") {
  const auto description = descriptionOf({typeNode(TypeKind::Record, {}, "point")});
  std::array<const Schema*, 4> schemas{};
  {
    std::vector<std::jthread> threads;
    for (auto& schema : schemas) {
      threads.emplace_back([&] {
        schema = must(Schema::intern(description));
        must(checkReadable(*schema, schemaOf<Point>()));
      });
    }
  }
  CHECK(std::set(schemas.begin(), schemas.end()).size() == 1);
}

}  // namespace
}  // namespace perdure::test
