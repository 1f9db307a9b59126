#include <bit>
#include <random>

#include "core/samples.hpp"
#include "perdure/core/detail/inspect.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace std::string_literals;

template <class T>
struct Box {
  T value{};
  PERDURE_RECORD("box", value);
};

template <class T>
T roundTrip(const T& value) {
  return must(decode<Box<T>>(encode(Box<T>{value}))).value;
}

template <class T>
bool survives(const T& value) {
  return roundTrip(value) == value;
}

template <class... T>
bool limitsSurvive() {
  return (... && (survives(std::numeric_limits<T>::lowest()) && survives(T{}) &&
                  survives(std::numeric_limits<T>::max())));
}

std::string varint(std::uint64_t value) {
  std::string bytes(protozero::max_varint_length, 0);
  bytes.resize(protozero::add_varint_to_buffer(bytes.data(), value));
  return bytes;
}

std::string firstField(const std::string& contents) {
  return "\x0a" + varint(contents.size()) + contents;
}

std::size_t allocatedBytes = 0;

template <class T>
struct CountingAllocator {
  using value_type = T;
  T* allocate(std::size_t count) {
    allocatedBytes += count * sizeof(T);
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, std::size_t count) { std::allocator<T>().deallocate(memory, count); }
  bool operator==(const CountingAllocator&) const = default;
};

Tree chainOf(int depth) {
  Tree tree;
  for (auto* last = &tree; depth > 0; --depth) last = &last->children.emplace_back();
  return tree;
}

TEST_CASE("every kind of field comes back exactly") {
  CHECK(must(decode<Everything>(encode(filledSample()))) == filledSample());
  CHECK(must(decode<Everything>(encode(Everything{}))) == Everything{});
}

TEST_CASE("numbers come back at the ends of their ranges") {
  CHECK(limitsSurvive<bool, char, char32_t, float, double>());
  CHECK(limitsSurvive<std::int8_t, std::int16_t, std::int32_t, std::int64_t>());
  CHECK(limitsSurvive<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>());
}

TEST_CASE("a double keeps every bit") {
  // Negative zero, the least denormal, infinity, and a NaN with a payload.
  const auto bits =
      GENERATE(as<std::uint64_t>{}, 0x8000000000000000, 1, 0x7FF0000000000000, 0x7FF8000000001234);
  CHECK(std::bit_cast<std::uint64_t>(roundTrip(std::bit_cast<double>(bits))) == bits);
}

TEST_CASE("empty and absent stay apart") {
  using Inner = std::optional<std::string>;
  CHECK(survives(std::optional<Inner>()));
  CHECK(survives(std::optional<Inner>(std::in_place)));
  CHECK(survives(std::optional<Inner>(std::in_place, "")));
  CHECK(survives(std::variant<int, int>(std::in_place_index<1>)));
}

TEST_CASE("a stored zero or an empty container replaces the field's initialiser") {
  struct Limits {
    int retries = 3;
    std::string name = "default";
    std::vector<int> ports{80};
    std::optional<int> timeout = 5;
    PERDURE_RECORD("limits", retries, name, ports, timeout);
    bool operator==(const Limits&) const = default;
  };
  const Limits none{0, "", {}, std::nullopt};
  CHECK(must(decode<Limits>(encode(none))) == none);
}

TEST_CASE("a nested value comes back whatever the width of its length") {
  const std::size_t edge = GENERATE(128, 16384, 2097152);
  for (auto size = edge - 8; size < edge + 2; ++size) {
    CAPTURE(size);
    CHECK(survives(std::vector<std::vector<std::string>>{{std::string(size, 'x')}, {"end"}}));
  }
}

TEST_CASE("a value is appended whole wherever it outgrows the writer's own buffer") {
  using Pair = std::pair<std::string, std::uint64_t>;
  for (std::size_t size = 230; size < 270; ++size) {
    const Box<Pair> box{Pair(std::string(size, 'x'), UINT64_MAX)};
    std::string out = "before";
    detail::encodeTo(out, box);
    REQUIRE(out.starts_with("before"));
    Box<Pair> read;
    REQUIRE(detail::decodeInto(std::string_view(out).substr(6), read));
    REQUIRE(read.value == box.value);
  }
}

TEST_CASE("a Transient member is not stored") {
  struct Cached {
    int kept = 0;
    Transient<int> cache;
    PERDURE_RECORD("cached", kept);
  };
  const auto decoded = must(decode<Cached>(encode(Cached{1, {2}})));
  CHECK(decoded.kept == 1);
  CHECK(decoded.cache.value == 0);
}

TEST_CASE("the members that must be listed are counted through bases and past Transient ones") {
  struct Nothing {};
  struct Mixed {
    Transient<std::string> first;
    Point point;
    Transient<Point> middle;
    std::optional<int> maybe;
    std::array<int, 3> three;
    Nothing nothing;
    Percent percent;
    Transient<std::unique_ptr<int>> last;
  };
  struct Derived : Nothing, Point {
    int z;
  };
  STATIC_REQUIRE(detail::storedMembers<Nothing>() == 0);
  STATIC_REQUIRE(detail::storedMembers<Mixed>() == 5);
  STATIC_REQUIRE(detail::storedMembers<Derived>() == 3);
  STATIC_REQUIRE(detail::storedMembers<Everything>() == 25);
}

TEST_CASE("the bytes of a record are protobuf's, numbered by position") {
  struct Order {
    std::uint32_t quantity = 300;
    std::int32_t change = -2;
    Retired gone;
    std::string sku = "ab";
    std::vector<std::uint32_t> sizes{1, 128};
    Point at{1, 0};
    float weight = 1;
    PERDURE_RECORD("order", quantity, change, gone, sku, sizes, at, weight);
  };
  CHECK(encode(Order{}) ==
        "\x08\xac\x02"
        "\x10\x03"
        "\x22\x02\x61\x62"
        "\x2a\x03\x01\x80\x01"
        "\x32\x04\x08\x02\x10\x00"
        "\x3d\x00\x00\x80\x3f"s);
}

TEST_CASE("a false length is refused before anything is allocated for it") {
  const auto claimed = GENERATE(as<std::uint64_t>{}, 4, 1U << 30U, 1ULL << 50U, ~0ULL);
  const auto bytes = "\x0a" + varint(claimed) + "abc";
  const auto refused = [&]<class T>(Box<T>) {
    return failsWith(decode<Box<T>>(bytes), ErrorCode::Corrupt, "'value' of box, it is cut short");
  };
  allocatedBytes = 0;
  CHECK(refused(Box<std::vector<char, CountingAllocator<char>>>{}));
  CHECK(refused(Box<std::vector<int, CountingAllocator<int>>>{}));
  CHECK(allocatedBytes == 0);
  CHECK(refused(Box<std::string>{}));
  CHECK(refused(Box<Point>{}));
}

TEST_CASE("an inner length cannot reach past the value that holds it") {
  const auto bytes = firstField("\x0a\x05x") + "more bytes";
  CHECK(failsWith(decode<Box<Box<std::string>>>(bytes), ErrorCode::Corrupt, "cut short"));
}

TEST_CASE("deep nesting is refused instead of overflowing the stack") {
  std::string reversed;
  for (int level = 0; level < 200'000; ++level) {
    const auto head = "\x0a" + varint(reversed.size());
    reversed.append(head.rbegin(), head.rend());
  }
  const std::string bytes(reversed.rbegin(), reversed.rend());
  CHECK(failsWith(decode<Tree>(bytes), ErrorCode::Corrupt, "nested too deeply"));
}

TEST_CASE("a value that could not be decoded again is not encoded") {
  // Each level is a list and a record, and the last record holds one more list.
  const int deepest = (detail::maxNesting - 1) / 2;
  CHECK(must(decode<Tree>(encode(chainOf(deepest)))) == chainOf(deepest));
  std::string out = "kept";
  CHECK_THROWS_AS(detail::encodeTo(out, chainOf(deepest + 1)), std::length_error);
  CHECK(out == "kept");
}

TEST_CASE("bytes that do not fit the type are refused with the reason") {
  const auto corrupt = [](const auto& result, std::string_view why) {
    return failsWith(result, ErrorCode::Corrupt, why);
  };
  CHECK(corrupt(decode<Box<std::uint8_t>>(encode(Box<unsigned>{256})), "out of range"));
  CHECK(corrupt(decode<Box<bool>>("\x08\x02"), "out of range"));
  CHECK(corrupt(decode<Box<std::uint64_t>>("\x08" + std::string(9, '\xff') + "\x02"), "range"));
  CHECK(corrupt(decode<Box<std::uint64_t>>("\x08" + std::string(11, '\xff')), "too long"));
  CHECK(corrupt(decode<Box<std::string>>("\x08\x01"), "field 'value' of box"));
  CHECK(corrupt(decode<Point>("\x18\x01"), "field number 3 is unknown"));
  CHECK(corrupt(decode<Point>("\x08\x01\x08\x01"), "out of order"));
  CHECK(corrupt(decode<Box<std::set<int>>>(firstField("\x02\x02")), "one key twice"));
  CHECK(corrupt(decode<Box<std::array<int, 2>>>(firstField("\x02")), "wrong size"));
  CHECK(corrupt(decode<Box<std::variant<int, int>>>(firstField("\x18\x01")), "alternative"));
  CHECK(corrupt(decode<Box<std::vector<Percent>>>(encode(Box<std::vector<int>>{{101}})),
                "the codec of percent refused its value: it is not from 0 to 100"));
}

TEST_CASE("damaged bytes either decode to something that can be inspected, or are Corrupt") {
  const auto whole = encode(filledSample());
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    auto bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (round % 4 == 0) bytes.resize(random() % bytes.size());
    CAPTURE(round);
    if (const auto decoded = decode<Everything>(bytes)) {
      detail::ValueVisitor nobody;
      REQUIRE(detail::inspect(detail::schemaOf<Everything>(), bytes, nobody));
    } else {
      REQUIRE(decoded.error().code == ErrorCode::Corrupt);
      ++refused;
    }
  }
  CHECK(refused > 500);
}

}  // namespace
}  // namespace perdure::test
