#include "core/reading.hpp"
#include "core/samples.hpp"
#include "support/catch.hpp"

namespace perdure::test::transcoding {
namespace {

using detail::Purpose;

struct Point3 {
  int x = 0;
  int y = 0;
  std::string label;
  double z = 0;
  PERDURE_RECORD("point", x, y, label, z);
};
struct OldRoute {
  std::map<std::string, Point> stops;
  std::variant<int, Point> end;
  PERDURE_RECORD("route", stops, end);
};
struct NewRoute {
  std::map<std::string, Point3> stops;
  std::variant<int, Point3, std::string> end;
  std::vector<int> tolls;
  PERDURE_RECORD("route", stops, end, tolls);
};

TEST_CASE("an older asker reads a reply with appended fields, at any depth") {
  NewRoute route{{{"a", {1, 2, "one", 3}}, {"b", {4, 5, "two", 6}}}, Point3{7, 8, "end", 9}, {1}};
  const auto read = must(readAs<OldRoute>(route, Purpose::Reply));
  CHECK((read.stops == std::map<std::string, Point>{{"a", {1, 2}}, {"b", {4, 5}}}));
  CHECK(std::get<Point>(read.end) == Point{7, 8});
  CHECK(codeOf(readAs<OldRoute>(route)) == ErrorCode::Invalid);

  route.end = "nowhere";
  CHECK(failsWith(readAs<OldRoute>(route, Purpose::Reply), ErrorCode::Invalid,
                  "field 'end' of route holds a string"));
}

TEST_CASE("bytes that are cut short are not transcoded into a value") {
  const auto* mapping =
      must(mappingOf(detail::schemaOf<NewRoute>(), detail::schemaOf<OldRoute>(), Purpose::Reply));
  const std::string whole = encode(NewRoute{{{"a", {1, 2, "one", 3}}}, 5, {1, 2}});
  std::string buffer;
  CHECK(failsWith(transcode(*mapping, whole.substr(0, whole.size() - 1), buffer),
                  ErrorCode::Corrupt, "field 'tolls' of route"));
}

template <class Order>
struct Sorted {
  std::map<std::string, std::set<int, Order>, Order> groups;
  std::vector<int> list;
  PERDURE_RECORD("sorted", groups, list);
};

TEST_CASE("two encodings are the same value if only the order of sets and maps differs") {
  using Down = Sorted<std::greater<>>;
  const std::string up = encode(Sorted<std::less<>>{{{"a", {1, 2}}, {"b", {3, 400}}}, {1, 2}});
  const auto same = [&](const Down& down) {
    REQUIRE(encode(down) != up);
    return must(sameValue(detail::schemaOf<Down>(), up, encode(down)));
  };
  CHECK(same({{{"a", {1, 2}}, {"b", {3, 400}}}, {1, 2}}));
  CHECK_FALSE(same({{{"a", {1, 3}}, {"b", {2, 400}}}, {1, 2}}));
  CHECK_FALSE(same({{{"a", {1, 2}}, {"b", {3, 400}}}, {2, 1}}));
}

}  // namespace
}  // namespace perdure::test::transcoding
