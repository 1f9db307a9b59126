#include "perdure/core/detail/inspect.hpp"

#include "core/samples.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

struct Transcript : detail::ValueVisitor {
  void null() override { add("null"); }
  void boolean(bool value) override { add(value ? "true" : "false"); }
  void signedNumber(std::int64_t value) override { add(std::to_string(value)); }
  void unsignedNumber(std::uint64_t value) override { add(std::to_string(value) + "u"); }
  void real(double value) override { add(std::to_string(value)); }
  void string(std::string_view value) override { add("'" + std::string(value) + "'"); }
  void bytes(std::string_view value) override { add("<" + std::string(value) + ">"); }
  void beginList() override { add("["); }
  void endList() override { add("]"); }
  void beginObject() override { add("{"); }
  void key(std::string_view name) override { add(std::string(name) + ":"); }
  void endObject() override { add("}"); }

  void add(const std::string& word) { text += text.empty() ? word : " " + word; }
  std::string text;
};

template <class T>
std::string shown(const T& value) {
  std::string bytes;
  detail::encodeTo(bytes, value);
  Transcript transcript;
  must(inspect(detail::schemaOf<T>(), bytes, transcript));
  return transcript.text;
}

TEST_CASE("a value is shown from its description alone") {
  CHECK(shown(Point{-1, 2}) == "{ x: -1 y: 2 }");
  CHECK(shown(std::tuple(true, 7U, 0.5F, std::string("s"))) == "[ true 7u 0.500000 's' ]");
  CHECK(shown(std::pair(std::vector{'a'}, std::array{'b', 'c'})) == "[ <a> <bc> ]");
  CHECK(shown(std::tuple(Colour::Unknown, Duration(5), Percent(9))) == "[ 'Unknown' 5 9 ]");
  CHECK(shown(std::vector<std::optional<int>>{std::nullopt, 0}) == "[ null 0 ]");
  CHECK(shown(std::variant<int, Point>(Point{})) == "{ point: { x: 0 y: 0 } }");
  CHECK(shown(std::map<std::string, std::set<int>>{{"k", {1, 2}}}) == "[ [ 'k' [ 1 2 ] ] ]");
  CHECK(shown(Tree{{Tree{}}}) == "{ children: [ { children: [ ] } ] }");
}

TEST_CASE("an enum is shown by its names, or by its number if it has none") {
  enum class Access : unsigned { Read = 1, Write = 2, Run = 4 };
  CHECK(shown(std::vector{Colour::Green, Colour{-7}}) == "[ 'Green' -7 ]");
  CHECK(shown(std::vector{Access{5}, Access{9}, Access{}}) == "[ 'Read|Run' 9u 0u ]");
}

TEST_CASE("a retired field is not shown") {
  struct Flattened {
    Retired x;
    int y = 0;
    PERDURE_RECORD("point", x, y);
  };
  Transcript transcript;
  REQUIRE(inspect(detail::schemaOf<Flattened>(), encode(Point{1, 2}), transcript));
  CHECK(transcript.text == "{ y: 2 }");
}

TEST_CASE("damage is reported with the innermost field that holds it") {
  std::string bytes;
  detail::encodeTo(bytes, std::vector<Point>{{1, 2}});
  bytes.back() = '\x80';
  detail::ValueVisitor nobody;
  CHECK(failsWith(inspect(detail::schemaOf<std::vector<Point>>(), bytes, nobody),
                  ErrorCode::Corrupt, "list<point>: in field 'y' of point, it is cut short"));
}

}  // namespace
}  // namespace perdure::test
