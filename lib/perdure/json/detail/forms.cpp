#include "perdure/json/detail/forms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <span>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail {
namespace {

constexpr std::int64_t nanosPerSecond = 1'000'000'000;
/// 0000-01-01 and 10000-01-01.
constexpr std::int64_t firstSecond = -62'167'219'200;
constexpr std::int64_t endSecond = 253'402'300'800;

WideInteger floorDivide(WideInteger dividend, WideInteger divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

/// Takes pieces off the front of a time. After one that is not there, `good` stays false.
struct TimeScanner {
  bool atDigit() const { return !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; }
  int number(int digits, int most) {
    int value = 0;
    for (; digits > 0 && atDigit(); --digits, rest.remove_prefix(1)) {
      value = value * 10 + (rest[0] - '0');
    }
    good = good && digits == 0 && value <= most;
    return value;
  }
  bool take(std::string_view oneOf) {
    if (rest.empty() || oneOf.find(rest[0]) == std::string_view::npos) return false;
    rest.remove_prefix(1);
    return true;
  }
  int numberAfter(std::string_view separator, int most) {
    good = take(separator) && good;
    return number(2, most);
  }
  std::int64_t fractionInNanos() {
    if (!take(".")) return 0;
    good = good && atDigit();
    std::int64_t nanos = 0;
    for (std::int64_t weight = nanosPerSecond / 10; atDigit(); weight /= 10) {
      nanos += weight * number(1, 9);
    }
    return nanos;
  }
  std::chrono::minutes zone() {
    if (take("Zz")) return {};
    const int sign = rest.starts_with('-') ? -1 : 1;
    const int hours = numberAfter("+-", 23);
    return std::chrono::minutes(sign * (60 * hours + numberAfter(":", 59)));
  }

  std::string_view rest;
  bool good = true;
};

}  // namespace

IntegerRange rangeOf(const TypeNode& type) {
  if (type.kind == TypeKind::Bool) return {0, 1};
  const WideInteger count = WideInteger{1} << type.size;
  if (type.kind == TypeKind::Signed) return {-count / 2, count / 2 - 1};
  return {0, count - 1};
}

bool isCalendarTime(TypeNodes types, const TypeNode& type) {
  if (type.kind != TypeKind::Time || type.name != "system") return false;
  const TypeNode& unit = types[type.parts[0]];
  if (unit.kind != TypeKind::Duration || unit.per > nanosPerSecond) return false;
  const TypeKind count = types[unit.parts[0]].kind;
  return unit.size != 0 && unit.size <= nanosPerSecond &&
         (count == TypeKind::Signed || count == TypeKind::Unsigned);
}

bool isMapOfStrings(TypeNodes types, const TypeNode& type) {
  if (type.kind != TypeKind::Map) return false;
  const TypeNode* key = &types[types[type.parts[0]].parts[0]];
  while (key->kind == TypeKind::Custom) key = &types[key->parts[0]];
  return key->kind == TypeKind::String;
}

std::optional<std::string> formatRfc3339(WideInteger count, const TypeNode& unit) {
  namespace chrono = std::chrono;
  // Rounded up, so that reading, which rounds down, gives the same count.
  const WideInteger nanos = -floorDivide(-count * unit.size * nanosPerSecond, unit.per);
  const WideInteger second = floorDivide(nanos, nanosPerSecond);
  if (second < firstSecond || second >= endSecond) return std::nullopt;
  const chrono::sys_seconds time(chrono::seconds(static_cast<std::int64_t>(second)));
  const auto day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(time - day);
  std::string fraction =
      fmt::format(".{:09}", static_cast<std::int64_t>(nanos - second * nanosPerSecond));
  while (fraction.ends_with("000")) fraction.resize(fraction.size() - 3);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}{}Z", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(),
                     fraction == "." ? "" : fraction);
}

std::optional<WideInteger> parseRfc3339(std::string_view text, const TypeNode& unit) {
  namespace chrono = std::chrono;
  TimeScanner in{text};
  const chrono::year year(in.number(4, 9999));
  const int month = in.numberAfter("-", 12);
  const chrono::year_month_day date = year / month / in.numberAfter("-", 31);
  chrono::seconds clock = chrono::hours(in.numberAfter("Tt ", 23));
  clock += chrono::minutes(in.numberAfter(":", 59));
  clock += chrono::seconds(in.numberAfter(":", 60));
  const std::int64_t fraction = in.fractionInNanos();
  clock -= in.zone();
  if (!in.good || !in.rest.empty() || !date.ok()) return std::nullopt;
  const WideInteger second = (chrono::sys_days(date) + clock).time_since_epoch().count();
  return floorDivide((second * nanosPerSecond + fraction) * unit.per,
                     WideInteger{unit.size} * nanosPerSecond);
}

std::size_t lengthOf(const TypeNode& type) {
  return type.kind == TypeKind::Tuple ? type.parts.size() : type.size;
}

std::string describeForm(TypeNodes types, const TypeNode& type) {
  switch (type.kind) {
    case TypeKind::Unit:
    case TypeKind::Retired:
      return "null";
    case TypeKind::Bool:
      return "true or false";
    case TypeKind::Signed:
    case TypeKind::Unsigned:
      return fmt::format("a whole number from {} to {}, without an exponent",
                         static_cast<std::int64_t>(rangeOf(type).least),
                         static_cast<std::uint64_t>(rangeOf(type).most));
    case TypeKind::Float:
      return "a number";
    case TypeKind::String:
      return "a string";
    case TypeKind::Bytes:
      return R"({"hex": "..."}, with two digits for each byte)";
    case TypeKind::FixedBytes:
      return fmt::format(R"({{"hex": "..."}}, with {} digits)", 2 * type.size);
    case TypeKind::Enum: {
      constexpr std::size_t shownNames = 320;
      std::string names;
      for (const Enumerator& each : type.enumerators) names += ", " + each.name;
      return "one of " + printable(names.substr(2), shownNames);
    }
    case TypeKind::Time:
      return R"(an RFC 3339 time with its zone, such as "2030-01-31T18:00:00Z")";
    case TypeKind::Variant:
      return "an object with one member, named as an alternative of " + spell(types, type);
    case TypeKind::Tuple:
    case TypeKind::Array:
      return fmt::format("a list of {}", lengthOf(type));
    default:
      return type.kind == TypeKind::Record || isMapOfStrings(types, type) ? "an object" : "a list";
  }
}

std::optional<WideInteger> exactInteger(std::string_view text) {
  const bool negative = text.starts_with('-');
  std::uint64_t magnitude = 0;
  const char* end = text.data() + text.size();
  const auto [point, error] = std::from_chars(text.data() + (negative ? 1 : 0), end, magnitude);
  // The parser hands over the locale's decimal point.
  if (error != std::errc() || point == end || *point == 'e' || *point == 'E' ||
      !std::all_of(point + 1, end, [](char digit) { return digit == '0'; })) {
    return std::nullopt;
  }
  return negative ? -WideInteger{magnitude} : WideInteger{magnitude};
}

std::string toHex(std::string_view bytes) {
  const std::span octets(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(octets, ""));
}

std::optional<std::string> fromHex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    unsigned char byte = 0;
    const char* end = digits.data() + 2;
    if (std::from_chars(digits.data(), end, byte, 16).ptr != end) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace perdure::detail
