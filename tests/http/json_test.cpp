#include "perdure/json/json.hpp"

#include "core/samples.hpp"
#include "perdure/actor/actor_ref.hpp"
#include "perdure/actor/any_value.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

enum class Right { Read = 1, Write = 2, Delete = 4 };

struct Settings {
  int retries = 3;
  Point origin{7, 8};
  Retired old;
  std::optional<std::string> name = "nobody";
  Right rights{};
  std::chrono::sys_seconds since{};
  ActorRef<Messages<>> replyTo;
  PERDURE_RECORD("settings", retries, origin, old, name, rights, since, replyTo);
  PERDURE_RENAMED(tries -> retries);
};

TEST_CASE("every kind of field comes back from JSON as it was") {
  const Everything sample = filledSample();
  const std::string text = toJson(sample);
  CAPTURE(text);
  CHECK(must(fromJson<Everything>(text)) == sample);
  CHECK(must(fromJson<Everything>(toJson(Everything()))) == Everything());
  for (const char* part :
       {R"("balance":-9223372036854775808,"count":18446744073709551615,"ratio":0.1,)",
        R"("colour":"Unknown","text":{"hex":"6100ff"},"blob":{"hex":"00ff"})",
        R"("choice":{"point":{"x":-1,"y":1}},"tuple":[7,"seven"])",
        R"("places":{"":{"x":0,"y":0},"home":{"x":5,"y":6}})", R"([1,["a",""]])"}) {
    CHECK_THAT(text, Catch::Matchers::Predicate<std::string>(
                         [&](const std::string& all) { return all.find(part) != all.npos; }, part));
  }
}

TEST_CASE("a value that is no record is JSON by itself") {
  CHECK(toJson(std::int64_t{9007199254740993}) == "9007199254740993");
  CHECK(must(fromJson<std::int64_t>("-9007199254740993.00")) == -9007199254740993);
  CHECK(!fromJson<std::int64_t>("1.0000000000000000001"));
  CHECK(toJson(std::string("a\"\n")) == R"("a\"\n")");
  CHECK(toJson(std::optional<Point>()) == "null");
  CHECK(toJson(Right{3}) == R"("Read|Write")");
  CHECK(must(fromJson<Right>(R"("Delete|Read")")) == Right{5});
  CHECK(must(fromJson<std::optional<Point>>(R"({"y":2})")) == Point{0, 2});
  using Nested = std::map<std::string, std::map<std::string, std::vector<int>>>;
  CHECK(toJson(Nested{{"a", {{"b", {1}}}}}) == R"({"a":{"b":[1]}})");
  CHECK_THROWS_AS(toJson(Nested{{"\xff", {}}}), BadResult);
}

TEST_CASE("times are RFC 3339") {
  const auto at = [](std::int64_t micros) { return Timestamp(std::chrono::microseconds(micros)); };
  CHECK(toJson(at(0)) == R"("1970-01-01T00:00:00Z")");
  CHECK(toJson(at(-1)) == R"("1969-12-31T23:59:59.999999Z")");
  CHECK(toJson(at(1'709'164'800'250'000)) == R"("2024-02-29T00:00:00.250Z")");
  CHECK(must(fromJson<Timestamp>(R"("2024-02-29t05:30:00.250000999+05:30")")) ==
        at(1'709'164'800'250'000));
  CHECK(must(fromJson<Timestamp>(R"("1969-12-31 23:00:00-01:00")")) == at(0));
  for (const char* bad :
       {R"("2023-02-29T00:00:00Z")", R"("2024-01-01T00:00:00")", R"("2024-01-01")",
        R"("2024-01-01T24:00:00Z")", R"("2024-01-01T00:00:00.Z")", "1700000000"}) {
    CHECK(failsWith(fromJson<Timestamp>(bad), ErrorCode::Invalid, "RFC 3339"));
  }
  CHECK(failsWith(fromJson<std::chrono::sys_time<Duration>>(R"("9999-01-01T00:00:00Z")"),
                  ErrorCode::Invalid, "out of range"));
}

TEST_CASE("a missing field keeps its initialiser, and the order of fields is free") {
  const auto read = must(fromJson<Settings>(R"({"name": null, "origin": {"y": 1}})"));
  CHECK(read.retries == 3);
  CHECK(read.origin == Point{7, 1});
  CHECK(!read.name);
  CHECK(must(fromJson<Settings>(R"({"tries": 5})")).retries == 5);
}

TEST_CASE("JSON that does not fit is refused by the name of its field") {
  const auto [text, words] = GENERATE(table<std::string, std::string>({
      {R"({"flags": true})", "field 'flags' is unknown to everything"},
      {R"({"port": 1, "port": 1})", "field 'port' is given twice"},
      {R"({"port": 65536})", "field 'port' must be a whole number from 0 to 65535"},
      {R"({"port": -1})", "field 'port' must be"},
      {R"({"tiny": 1.5})", "field 'tiny' must be a whole number"},
      {R"({"balance": "5"})", "field 'balance' must be a whole number"},
      {R"({"balance": null})", "field 'balance' must be a whole number"},
      {R"({"balance": 9223372036854775808})", "field 'balance' must be"},
      {R"({"count": 18446744073709551616})", "field 'count' must be"},
      {R"({"mean": 1e999})", "field 'mean' is out of range"},
      {R"({"ratio": 1e39})", "field 'ratio' is out of range"},
      {R"({"flag": 1})", "field 'flag' must be true or false"},
      {R"({"colour": "red"})", "field 'colour' must be one of Red, Green, Unknown"},
      {R"({"colour": 1})", "field 'colour' must be one of"},
      {R"({"text": {}})", "field 'text' must be a string"},
      {R"({"text": {"hex": 1}})", "field 'text' must be a string"},
      {R"({"digest": {"hex": "00"}})", "with 6 digits"},
      {R"({"choice": {}})", "field 'choice' must be an object with one member"},
      {R"({"choice": {"int32": 1, "point": {}}})", "field 'choice' must be an object"},
      {R"({"choice": {"line": 1}})", "field 'choice.line' is no alternative"},
      {R"({"tuple": [1]})", "field 'tuple' must be a list of 2"},
      {R"({"line": [{}, {}, {}]})", "field 'line' must be a list of 2"},
      {R"({"line": [{}, {"z": 1}]})", "field 'line[1].z' is unknown to point"},
      {R"({"ids": [1, 2, 1]})", "field 'ids[2]' is given twice"},
      {R"({"places": {"a": {}, "a": {}}})", "field 'places.a' is given twice"},
      {R"({"groups": [[1, []], [1, []]]})", "field 'groups[1][0]' is given twice"},
      {R"({"shares": [101]})", "it is not from 0 to 100"},
      {"[]", "the value must be an object"},
      {"{} {}", "this is not JSON"},
      {"{\"text\": \"\xff\"}", "this is not JSON"},
      {std::string("{}\0x", 4), "a zero byte"},
  }));
  CAPTURE(text);
  CHECK(failsWith(fromJson<Everything>(text), ErrorCode::Invalid, words));
}

TEST_CASE("JSON cannot name an actor, or fill a retired field") {
  CHECK(failsWith(fromJson<Settings>(R"({"replyTo": {"name": "admin"}})"), ErrorCode::Invalid,
                  "field 'replyTo' names an actor"));
  CHECK(failsWith(fromJson<Settings>(R"({"old": null})"), ErrorCode::Invalid, "is unknown"));
}

TEST_CASE("an AnyValue is written as its type and its value, and is never read") {
  const AnyValue point = AnyValue::of(Point{1, 2});
  const std::string name(point.typeName());
  const std::string text = R"({"type":")" + name + R"(","value":{"x":1,"y":2}})";
  CHECK(toJson(std::vector{point, AnyValue()}) == "[" + text + ",null]");
  CHECK(toJson(AnyValue::of(point)) == R"({"type":"perdure.anyValue","value":)" + text + "}");
  const std::map<std::string, int> oddKey{{"\xff", 1}};
  CHECK(toJson(AnyValue::of(oddKey)).ends_with(R"("value":[[{"hex":"ff"},1]]})"));
  CHECK(toJson(AnyValue(*point.schema(), "\xff")).starts_with(R"({"type":"perdure.omitted")"));
  CHECK(failsWith(fromJson<AnyValue>(R"({"type_": ""})"), ErrorCode::Invalid, "is never read"));
}

TEST_CASE("unknown fields are passed over only on request, and nesting is bounded even there") {
  const char* text = R"({"a": {"x": [1, {"y": 2}]}, "x": 3, "b": null, "c": [], "y": 4})";
  CHECK(must(fromJson<Point>(text, UnknownFields::Ignore)) == Point{3, 4});
  CHECK(failsWith(fromJson<Point>(R"({"a": )" + std::string(100'000, '['), UnknownFields::Ignore),
                  ErrorCode::Invalid, "nested more than 64"));
  std::string deep;
  for (int level = 0; level < 40; ++level) deep += R"({"children":[)";
  CHECK(failsWith(fromJson<Tree>(deep), ErrorCode::Invalid, "nested more than 64"));
}

}  // namespace
}  // namespace perdure::test
