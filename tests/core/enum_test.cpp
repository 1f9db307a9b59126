#include "core/reading.hpp"
#include "core/samples.hpp"
#include "support/catch.hpp"

namespace perdure::test::enums {
namespace {

template <class E>
std::string namesOf() {
  std::string names;
  for (const auto& each : detail::schemaOf<E>().types()[0].enumerators) {
    names += each.name + "=" + std::to_string(static_cast<std::int64_t>(each.value)) + " ";
  }
  return names;
}

template <class Ours, class Stored>
bool becomes(Stored value, Ours expected) {
  const auto read = readAs<Ours>(value);
  return read && *read == expected;
}

template <class Ours, class Stored>
bool isRefused(Stored value, std::string_view words) {
  return failsWith(readAs<Ours>(value).map([](Ours) {}), ErrorCode::Invalid, words);
}

enum class Entry { Credit, Debit };
enum class Inserted { Bonus, Credit, Debit };
enum class Appended { Credit, Debit, Bonus };
enum class Renamed { Charge, Credit };
PERDURE_RENAMED_ENUMERATORS(Renamed, Debit -> Charge);
enum class Replaced { Credit, Fee };
enum class Number {};

enum Unscoped { Low = -3, High = 300 };
template <class, class>
struct Template {
  enum class Member { First, Second };
};
enum class Sparse : std::uint64_t {
  Gone = 410,
  A = 5000,
  B,
  C = 5015,
  Odd = 47113,
  Next,
  Top = 1ULL << 62
};
PERDURE_ENUMERATORS(Sparse, Odd);

TEST_CASE("the names of an enum's values are found") {
  enum class Flag : bool { No, Yes };
  enum class Letter : char { Tab = '\t', Comma = ',', Again = Comma };
  CHECK(namesOf<Colour>() == "Red=0 Green=1 Unknown=-1 ");
  CHECK(namesOf<Unscoped>() == "High=300 Low=-3 ");
  CHECK(namesOf<Flag>() == "No=0 Yes=1 ");
  CHECK(namesOf<Letter>() == "Tab=9 Comma=44 ");
  CHECK(namesOf<Template<int, char>::Member>() == "First=0 Second=1 ");
  CHECK(namesOf<Sparse>() ==
        "Gone=410 A=5000 B=5001 C=5015 Odd=47113 Next=47114 Top=4611686018427387904 ");
  CHECK(namesOf<Number>().empty());
}

TEST_CASE("an enum without names keeps its description of format 1") {
  using namespace std::string_literals;
  CHECK(detail::schemaOf<Number>().description() ==
        "\x01\x0a\x1d\x0a\x0d\x08\x09\x12\x00\x18\x00\x20\x00\x2a\x01\x01\x32\x00"
        "\x0a\x0c\x08\x03\x12\x00\x18\x20\x20\x00\x2a\x00\x32\x00"s);
  CHECK(detail::schemaOf<Entry>().description()[0] == 2);
  CHECK(becomes(Number{1}, Entry::Debit));
  CHECK(isRefused<Number>(Entry::Debit, "shows none"));
}

TEST_CASE("a stored enumerator follows its name") {
  CHECK(becomes(Entry::Credit, Inserted::Credit));
  CHECK(becomes(Entry::Debit, Inserted::Debit));
  CHECK(becomes(Inserted::Debit, Entry::Debit));
  CHECK(becomes(Entry::Debit, Appended::Debit));
  CHECK(becomes(Appended::Debit, Entry::Debit));
  CHECK(becomes(Entry::Debit, Renamed::Charge));
  CHECK(becomes(Renamed::Charge, Entry::Debit));

  enum class Before { A = -2, B = 20'000, C };
  enum class After { A = 7, New = 20'000, B, C };
  CHECK(becomes(Before::A, After::A));
  CHECK(becomes(Before::C, After::C));
}

TEST_CASE("an enumerator that the reader lacks is refused by name, and the others are read") {
  CHECK(isRefused<Entry>(Appended::Bonus, "holds Bonus"));
  CHECK(isRefused<Replaced>(Entry::Debit, "holds Debit"));
  CHECK(becomes(Entry::Credit, Replaced::Credit));
}

TEST_CASE("a value without a name keeps its number, unless that now means something else") {
  CHECK(becomes(Entry{77}, Inserted{77}));
  CHECK(becomes(Entry{2}, Appended::Bonus));
  CHECK(isRefused<Inserted>(Entry{2}, "holds 2, which has no name"));
}

TEST_CASE("a combination of flags follows its flags") {
  enum class Access { None = 0, Read = 1, Write = 2, Run = 4, All = 7 };
  enum class Shifted { None = 0, List = 1, Read = 2, Write = 4, Run = 8, All = 15 };
  enum class Longer { None = 0, Read = 1, Write = 2, Run = 4, Admin = 8, All = 15 };
  enum class Fewer { None = 0, Read = 1, Write = 2, Admin = 4 };
  CHECK(becomes(Access{5}, Shifted{10}));
  CHECK(becomes(Access::None, Shifted::None));
  CHECK(becomes(Access{5}, Longer{5}));
  // The stored value did not have the new flag.
  CHECK(becomes(Access::All, Longer{7}));
  CHECK(becomes(Access::All, Shifted{14}));
  CHECK(becomes(Access{3}, Fewer{3}));
  CHECK(isRefused<Fewer>(Access{5}, "holds 5"));
  CHECK(isRefused<Shifted>(Access{17}, "holds 17"));
}

TEST_CASE("consecutive enumerators are not taken for flags") {
  enum class Before { A, B, C, D };
  enum class After { A, B, C, New, D };
  CHECK(becomes(Before::D, After::D));
}

template <class E>
struct Nest {
  std::optional<E> maybe;
  std::map<E, std::vector<E>> lists;
  std::variant<std::string, std::pair<double, E>> choice;
  std::vector<Nest> children;
  Everything rest = filledSample();
  PERDURE_RECORD("nest", maybe, lists, choice, children, rest);
  bool operator==(const Nest&) const = default;

  static Nest filled() {
    Nest nest{E::Debit,
              {{E::Credit, {E::Debit, E::Credit}}, {E::Debit, {}}},
              std::pair(0.5, E::Debit),
              {}};
    nest.children.push_back(Nest(nest));
    return nest;
  }
};

TEST_CASE("enumerators are mapped wherever they lie, and nothing else changes") {
  for (const auto purpose : {detail::Purpose::EventOrMessage, detail::Purpose::Snapshot}) {
    CHECK(
        (must(readAs<Nest<Inserted>>(Nest<Entry>::filled(), purpose)) == Nest<Inserted>::filled()));
  }
  CHECK(isRefused<Nest<Replaced>>(Nest<Entry>::filled(), "field 'maybe' of nest holds Debit"));
}

}  // namespace
}  // namespace perdure::test::enums
