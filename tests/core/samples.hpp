// Records with every kind of field, for the tests and the fuzzers.
#pragma once

#include <cstdint>
#include <limits>

#include "perdure/core/record.hpp"
#include "perdure/core/time.hpp"

namespace perdure::test {

/// Has no default constructor and an invariant, like most types that need a Codec.
class Percent {
 public:
  explicit Percent(int value) : value_(value) {}
  int value() const { return value_; }
  bool operator==(const Percent&) const = default;

 private:
  int value_;
};

}  // namespace perdure::test

template <>
struct perdure::Codec<perdure::test::Percent> {
  static constexpr std::string_view name = "percent";
  using Stored = int;
  static Stored toStored(const test::Percent& percent) { return percent.value(); }
  static Result<test::Percent> fromStored(Stored value) {
    if (value < 0 || value > 100) return fail("it is not from 0 to 100");
    return test::Percent(value);
  }
};

namespace perdure::test {

enum class Colour : std::int8_t { Unknown = -1, Red, Green };

struct Point {
  int x = 0;
  int y = 0;
  PERDURE_RECORD("point", x, y);
  bool operator==(const Point&) const = default;
};

struct Tree {
  std::vector<Tree> children;
  PERDURE_RECORD("tree", children);
  bool operator==(const Tree&) const = default;
};

struct Everything {
  bool flag = false;
  std::int8_t tiny = 0;
  std::uint16_t port = 0;
  std::int64_t balance = 0;
  std::uint64_t count = 0;
  float ratio = 0;
  double mean = 0;
  Colour colour = Colour::Red;
  std::string text;
  std::vector<std::byte> blob;
  std::array<unsigned char, 3> digest{};
  Duration wait{};
  Timestamp time{};
  std::optional<std::optional<std::string>> maybe;
  std::variant<std::monostate, int, Point> choice;
  std::tuple<int, std::string> tuple;
  std::vector<bool> bits;
  std::deque<std::vector<double>> rows;
  std::array<Point, 2> line{};
  std::set<std::string> names;
  std::unordered_set<int> ids;
  std::map<std::string, Point> places;
  std::unordered_map<int, std::vector<std::string>> groups;
  std::vector<Percent> shares;
  Tree tree;
  PERDURE_RECORD("everything", flag, tiny, port, balance, count, ratio, mean, colour, text, blob,
                 digest, wait, time, maybe, choice, tuple, bits, rows, line, names, ids, places,
                 groups, shares, tree);
  bool operator==(const Everything&) const = default;
};

inline Everything filledSample() {
  return {.flag = true,
          .tiny = -128,
          .port = 65535,
          .balance = std::numeric_limits<std::int64_t>::min(),
          .count = std::numeric_limits<std::uint64_t>::max(),
          .ratio = 0.1F,
          .mean = -1e300,
          .colour = Colour::Unknown,
          .text = std::string("a\0\xff", 3),
          .blob = {std::byte{0}, std::byte{255}},
          .digest = {1, 2, 3},
          .wait = Duration::min(),
          .time = Timestamp::max(),
          .maybe = std::optional<std::string>(""),
          .choice = Point{-1, 1},
          .tuple = {7, "seven"},
          .bits = {true, false, true},
          .rows = {{}, {1.5, 2.5}, {}},
          .line = {{{1, 2}, {3, 4}}},
          .names = {"", "ada"},
          .ids = {-5, 0, 5},
          .places = {{"", {}}, {"home", {5, 6}}},
          .groups = {{1, {"a", ""}}, {2, {}}},
          .shares = {Percent(0), Percent(100)},
          .tree = {{Tree{}, Tree{{Tree{}}}}}};
}

}  // namespace perdure::test
