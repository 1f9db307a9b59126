// Where a type's JSON differs from its stored shape. The writer, the reader and the schemas agree
// through these.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "perdure/core/detail/type.hpp"

namespace perdure::detail {

/// Holds any signed or unsigned 64-bit number.
__extension__ using WideInteger = __int128;

struct IntegerRange {
  WideInteger least;
  WideInteger most;
};
/// Of a Bool, Signed or Unsigned type.
IntegerRange rangeOf(const TypeNode& type);

/// A time on the system clock, counted in whole units. It is RFC 3339 text.
bool isCalendarTime(TypeNodes types, const TypeNode& type);
/// It is an object. Any other map is a list of pairs.
bool isMapOfStrings(TypeNodes types, const TypeNode& type);

/// `count` is in the Duration `unit`, since 1970. Nothing unless its year is 0 to 9999.
std::optional<std::string> formatRfc3339(WideInteger count, const TypeNode& unit);
/// Rounded down to the unit.
std::optional<WideInteger> parseRfc3339(std::string_view text, const TypeNode& unit);

/// Of a Tuple or an Array.
std::size_t lengthOf(const TypeNode& type);
/// What JSON the type takes, to complete "must be ...".
std::string describeForm(TypeNodes types, const TypeNode& type);
/// Of "500.0", as many programs write a whole number. It goes by the text, since a double rounds.
std::optional<WideInteger> exactInteger(std::string_view text);

std::string toHex(std::string_view bytes);
std::optional<std::string> fromHex(std::string_view digits);

}  // namespace perdure::detail
