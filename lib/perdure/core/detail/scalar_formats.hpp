// The formats of numbers, times, strings and bytes.
#pragma once

#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <limits>
#include <string>
#include <vector>

#include "perdure/core/detail/enumerators.hpp"
#include "perdure/core/detail/format.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

template <>
struct StandardFormat<bool> {
  static constexpr WireType wireType = WireType::Varint;
  static void write(WireWriter& out, bool value) { out.varint(value ? 1 : 0); }
  static bool make(WireReader& in) { return in.varint(1) != 0; }
  static void describe(SchemaBuilder& schema) { schema.add({TypeKind::Bool}); }
};

template <class T>
  requires std::integral<T> && (sizeof(T) <= 8) && (!std::is_const_v<T>)
struct StandardFormat<T> {
  // Whether these two have a sign depends on the machine, and stored bytes must not.
  static constexpr bool zigzag =
      std::is_signed_v<T> && !std::is_same_v<T, char> && !std::is_same_v<T, wchar_t>;
  using Bits = std::make_unsigned_t<T>;

  static constexpr WireType wireType = WireType::Varint;
  static void write(WireWriter& out, T value) {
    if constexpr (zigzag) {
      out.varint(protozero::encode_zigzag64(value));
    } else {
      out.varint(static_cast<Bits>(value));
    }
  }
  static T make(WireReader& in) {
    const auto bits = in.varint(std::numeric_limits<Bits>::max());
    return zigzag ? static_cast<T>(protozero::decode_zigzag64(bits)) : static_cast<T>(bits);
  }
  static void describe(SchemaBuilder& schema) {
    schema.add({zigzag ? TypeKind::Signed : TypeKind::Unsigned, 8 * sizeof(T)});
  }
};

template <class T>
  requires std::same_as<T, float> || std::same_as<T, double>
struct StandardFormat<T> {
  static constexpr WireType wireType = sizeof(T) == 4 ? WireType::Fixed32 : WireType::Fixed64;
  static void write(WireWriter& out, T value) { out.raw(&value, sizeof value); }
  static T make(WireReader& in) { return in.fixed<T>(); }
  static void describe(SchemaBuilder& schema) { schema.add({TypeKind::Float, 8 * sizeof(T)}); }
};

template <class T>
  requires std::is_enum_v<T> && (!std::is_const_v<T>)
struct StandardFormat<T> {
  using Number = std::underlying_type_t<T>;
  using Part = StandardFormat<Number>;

  static constexpr WireType wireType = WireType::Varint;
  static void write(WireWriter& out, T value) { Part::write(out, static_cast<Number>(value)); }
  static T make(WireReader& in) { return static_cast<T>(Part::make(in)); }
  static void describe(SchemaBuilder& schema) {
    static_assert(soundRenames(renamesOf<T>(), hasEnumerator<T>),
                  "perdure: PERDURE_RENAMED_ENUMERATORS takes `Old -> New`, where only the new is "
                  "an enumerator");
    schema.add({.kind = TypeKind::Enum,
                .enumerators = enumeratorValues<T>,
                .enumeratorNames = enumeratorNames<T>,
                .renames = renamesOf<T>()},
               {Part::describe});
  }
};

template <Encodable Rep, class Period>
struct StandardFormat<std::chrono::duration<Rep, Period>> {
  using T = std::chrono::duration<Rep, Period>;

  static constexpr WireType wireType = Format<Rep>::wireType;
  static void write(WireWriter& out, T value) { Format<Rep>::write(out, value.count()); }
  static T make(WireReader& in) { return T(makeValue<Rep>(in)); }
  static void describe(SchemaBuilder& schema) {
    schema.add({TypeKind::Duration, Period::num, Period::den}, {Format<Rep>::describe});
  }
};

template <class Clock>
inline constexpr std::string_view clockName{};
template <>
inline constexpr std::string_view clockName<std::chrono::system_clock> = "system";
template <>
inline constexpr std::string_view clockName<std::chrono::steady_clock> = "steady";
template <>
inline constexpr std::string_view clockName<std::chrono::local_t> = "local";

template <class Clock, Encodable Unit>
  requires(!clockName<Clock>.empty())
struct StandardFormat<std::chrono::time_point<Clock, Unit>> {
  using T = std::chrono::time_point<Clock, Unit>;

  static constexpr WireType wireType = Format<Unit>::wireType;
  static void write(WireWriter& out, T time) { Format<Unit>::write(out, time.time_since_epoch()); }
  static T make(WireReader& in) { return T(makeValue<Unit>(in)); }
  static void describe(SchemaBuilder& schema) {
    schema.add({.kind = TypeKind::Time, .name = clockName<Clock>}, {Format<Unit>::describe});
  }
};

template <>
struct StandardFormat<std::string> {
  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const std::string& text) {
    out.delimited(text.data(), text.size());
  }
  static void read(WireReader& in, std::string& text) { in.delimitedInto(text); }
  static void describe(SchemaBuilder& schema) { schema.add({TypeKind::String}); }
};

template <class T>
concept Byte =
    std::same_as<T, std::byte> || std::same_as<T, unsigned char> || std::same_as<T, char>;

template <Byte B, class Allocator>
struct StandardFormat<std::vector<B, Allocator>> {
  using T = std::vector<B, Allocator>;

  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const T& bytes) { out.delimited(bytes.data(), bytes.size()); }
  static void read(WireReader& in, T& bytes) {
    const auto stored = in.delimited();
    const auto* const first = reinterpret_cast<const B*>(stored.data());
    bytes.assign(first, first + stored.size());
  }
  static void describe(SchemaBuilder& schema) { schema.add({TypeKind::Bytes}); }
};

template <Byte B, std::size_t Size>
struct StandardFormat<std::array<B, Size>> {
  using T = std::array<B, Size>;

  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const T& bytes) { out.delimited(bytes.data(), Size); }
  static void read(WireReader& in, T& bytes) {
    in.delimited(Size).copy(reinterpret_cast<char*>(bytes.data()), Size);
  }
  static void describe(SchemaBuilder& schema) { schema.add({TypeKind::FixedBytes, Size}); }
};

}  // namespace perdure::detail

#pragma GCC visibility pop
