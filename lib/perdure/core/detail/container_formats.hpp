// The formats of values that hold other values. Each is one delimited value even when it is empty,
// so that "empty" and "absent" differ and containers nest freely.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/core/detail/format.hpp"
#include "perdure/core/detail/scalar_formats.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

template <class T, TypeKind Kind>
struct EmptyFormat {
  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, T) { out.leave(out.enter()); }
  static void read(WireReader& in, T&) { in.leave(in.enter()); }
  static void describe(SchemaBuilder& schema) { schema.add({Kind}); }
};

template <>
struct StandardFormat<std::monostate> : EmptyFormat<std::monostate, TypeKind::Unit> {};
template <>
struct StandardFormat<Retired> : EmptyFormat<Retired, TypeKind::Retired> {};

template <Encodable E>
struct StandardFormat<std::optional<E>> {
  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const std::optional<E>& value) {
    const auto start = out.enter();
    if (value) writeField(out, 1, *value);
    out.leave(start);
  }
  static void read(WireReader& in, std::optional<E>& value) {
    const char* const outer = in.enter();
    value.reset();
    if (!in.done()) value.emplace(makeField<E>(in, 1));
    in.leave(outer);
  }
  static void describe(SchemaBuilder& schema) {
    schema.add({TypeKind::Optional}, {Format<E>::describe});
  }
};

template <Encodable... E>
struct StandardFormat<std::variant<E...>> {
  using T = std::variant<E...>;

  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const T& value) {
    const auto start = out.enter();
    std::visit([&](const auto& held) { writeField(out, value.index() + 1, held); }, value);
    out.leave(start);
  }
  static T make(WireReader& in) {
    const char* const outer = in.enter();
    auto value = makeAny(in, std::index_sequence_for<E...>{});
    in.leave(outer);
    return value;
  }
  static void describe(SchemaBuilder& schema) {
    schema.add({TypeKind::Variant}, {Format<E>::describe...});
  }

 private:
  template <std::size_t... I>
  static T makeAny(WireReader& in, std::index_sequence<I...>) {
    static constexpr std::array<T (*)(WireReader&), sizeof...(I)> makers{makeOne<I, E>...};
    const auto number = in.peekNumber();
    if (number == 0 || number > makers.size()) malformed("an alternative is unknown");
    return makers[number - 1](in);
  }
  template <std::size_t I, class Held>
  static T makeOne(WireReader& in) {
    if constexpr (std::is_same_v<Held, Retired>) {
      in.skipField(I + 1);
      return T(std::in_place_index<I>);
    } else {
      return T(std::in_place_index<I>, makeField<Held>(in, I + 1));
    }
  }
};

template <class T, class Indexes, class... E>
struct TupleFormat;

template <class T, std::size_t... I, class... E>
struct TupleFormat<T, std::index_sequence<I...>, E...> {
  static constexpr WireType wireType = WireType::Delimited;
  // A template, because the entry of a map has a const key.
  template <class Tuple>
  static void write(WireWriter& out, const Tuple& value) {
    const auto start = out.enter();
    (writeField<E>(out, I + 1, std::get<I>(value)), ...);
    out.leave(start);
  }
  static T make(WireReader& in) {
    const char* const outer = in.enter();
    T value{makeField<E>(in, I + 1)...};
    in.leave(outer);
    return value;
  }
  static void describe(SchemaBuilder& schema) {
    schema.add({TypeKind::Tuple}, {Format<E>::describe...});
  }
};

template <Encodable A, Encodable B>
struct StandardFormat<std::pair<A, B>>
    : TupleFormat<std::pair<A, B>, std::index_sequence<0, 1>, A, B> {};
template <Encodable... E>
struct StandardFormat<std::tuple<E...>>
    : TupleFormat<std::tuple<E...>, std::index_sequence_for<E...>, E...> {};

/// Numbers are packed; any other element is a field number 1. No count is stored, so none can lie.
template <class T, class E, TypeKind Kind, std::size_t Size = 0>
struct RangeFormat {
  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const T& range) {
    const auto start = out.enter();
    for (const auto& element : range) {
      if constexpr (!packed()) out.varint(tagOf(1, WireType::Delimited));
      Format<E>::write(out, element);
    }
    out.leave(start);
  }
  static void read(WireReader& in, T& range) {
    const char* const outer = in.enter();
    if constexpr (Kind == TypeKind::Array) {
      for (auto& element : range) element = next(in);
    } else {
      range.clear();
      if constexpr (!packed() && requires { range.capacity(); }) {
        range.reserve(in.countDelimited(tagOf(1, WireType::Delimited)));
      }
      while (!in.done()) addNext(in, range);
    }
    in.leave(outer);
  }
  static void describe(SchemaBuilder& schema) { schema.add({Kind, Size}, {Format<E>::describe}); }

 private:
  static constexpr bool packed() { return Format<E>::wireType != WireType::Delimited; }
  static E next(WireReader& in) {
    if constexpr (!packed()) in.expectTag(tagOf(1, WireType::Delimited));
    return makeValue<E>(in);
  }
  static void addNext(WireReader& in, T& range) {
    constexpr bool readsInPlace = !packed() && std::is_default_constructible_v<E> &&
                                  requires(E& element) { Format<E>::read(in, element); };
    if constexpr (Kind == TypeKind::List && readsInPlace) {
      in.expectTag(tagOf(1, WireType::Delimited));
      Format<E>::read(in, range.emplace_back());
    } else if constexpr (Kind == TypeKind::List) {
      range.push_back(next(in));
    } else {
      const auto before = range.size();
      range.emplace_hint(range.end(), next(in));
      if (range.size() == before) malformed("a set or a map has one key twice");
    }
  }
};

template <Encodable E, class Allocator>
  requires(!Byte<E>)
struct StandardFormat<std::vector<E, Allocator>>
    : RangeFormat<std::vector<E, Allocator>, E, TypeKind::List> {};
template <Encodable E, class Allocator>
struct StandardFormat<std::deque<E, Allocator>>
    : RangeFormat<std::deque<E, Allocator>, E, TypeKind::List> {};
template <Encodable E, std::size_t Size>
  requires(!Byte<E>)
struct StandardFormat<std::array<E, Size>>
    : RangeFormat<std::array<E, Size>, E, TypeKind::Array, Size> {};
template <Encodable E, class Less, class Allocator>
struct StandardFormat<std::set<E, Less, Allocator>>
    : RangeFormat<std::set<E, Less, Allocator>, E, TypeKind::Set> {};
template <Encodable E, class Hash, class Equal, class Allocator>
struct StandardFormat<std::unordered_set<E, Hash, Equal, Allocator>>
    : RangeFormat<std::unordered_set<E, Hash, Equal, Allocator>, E, TypeKind::Set> {};
template <Encodable K, Encodable V, class Less, class Allocator>
struct StandardFormat<std::map<K, V, Less, Allocator>>
    : RangeFormat<std::map<K, V, Less, Allocator>, std::pair<K, V>, TypeKind::Map> {};
template <Encodable K, Encodable V, class Hash, class Equal, class Allocator>
struct StandardFormat<std::unordered_map<K, V, Hash, Equal, Allocator>>
    : RangeFormat<std::unordered_map<K, V, Hash, Equal, Allocator>, std::pair<K, V>,
                  TypeKind::Map> {};

}  // namespace perdure::detail

#pragma GCC visibility pop
