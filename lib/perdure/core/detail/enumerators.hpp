// Finds the names of an enum's values.
//
// C++20 cannot list enumerators. But a compiler that prints a template argument of an enum's type
// prints the enumerator if there is one, and a cast number if there is none. So this file passes
// many likely values to one function, and reads that function's signature. Each enum costs a few
// instantiations, and only the names that were found reach the program.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace perdure::detail {

/// Values of an enum, each widened to 64 bits with its sign.
struct EnumValues {
  static constexpr std::size_t capacity = 2048;
  // Not a std::array, whose calls make constant evaluation several times slower.
  std::uint64_t at[capacity]{};
  std::size_t size = 0;
  constexpr void add(std::uint64_t value) { at[size++] = value; }
};

template <auto... Values>
consteval const char* signatureWith() {
  return __PRETTY_FUNCTION__;
}

/// Reads the values in a result of `signatureWith`, one by one.
class SignatureReader {
 public:
  explicit constexpr SignatureReader(const char* signature) : next_(signature) {
    while (*next_ != '=') ++next_;
    next_ += 3;
  }

  /// Empty if the value has no enumerator.
  constexpr std::string_view nextName() {
    // Most values are "(Type)number", and one comparison passes over the type.
    if (castSize_ != 0 && __builtin_strncmp(next_, cast_, castSize_) == 0) {
      for (next_ += castSize_; *next_ != ',' && *next_ != ']';) ++next_;
      next_ += 2;
      return {};
    }
    const char* const start = next_;
    const char* word = start;
    for (int open = 0; open > 0 || (*next_ != ',' && *next_ != '>' && *next_ != '}'); ++next_) {
      if (*next_ == '(' || *next_ == '<' || *next_ == '{') ++open;
      if (*next_ == ')' || *next_ == '>' || *next_ == '}') --open;
      if (*next_ == ':' || *next_ == ')') word = next_ + 1;
    }
    const std::string_view name(word, static_cast<std::size_t>(next_ - word));
    next_ += 2;
    if (*word != '-' && (*word < '0' || *word > '9')) return name;
    cast_ = start;
    castSize_ = static_cast<std::size_t>(word - start);
    return {};
  }

 private:
  const char* next_;
  const char* cast_ = nullptr;
  std::size_t castSize_ = 0;
};

/// Every value from the one to the other is tried.
inline constexpr std::int64_t leastSmallEnumerator = -128;
inline constexpr std::int64_t greatestSmallEnumerator = 599;
/// How far past an enumerator the search looks for the next.
inline constexpr std::uint64_t enumeratorGap = 16;

/// The small numbers, the single bits, and the round numbers with the one after each.
constexpr EnumValues likelyEnumValues() {
  EnumValues values;
  for (std::int64_t small = leastSmallEnumerator; small <= greatestSmallEnumerator; ++small) {
    values.add(static_cast<std::uint64_t>(small));
  }
  const auto round = [&](std::uint64_t value) {
    values.add(value);
    values.add(value + 1);
  };
  for (std::uint64_t hundreds = 6; hundreds < 100; ++hundreds) round(hundreds * 100);
  for (std::uint64_t thousands = 10; thousands < 100; ++thousands) round(thousands * 1000);
  for (std::uint64_t unit = 100'000; unit <= 1'000'000'000; unit *= 10) {
    for (std::uint64_t digit = 1; digit < 10; ++digit) round(digit * unit);
  }
  for (std::uint64_t unit = 0x100; unit <= 0x1000'0000; unit *= 16) {
    for (std::uint64_t digit = 1; digit < 16; ++digit) round(digit * unit);
  }
  for (unsigned bit = 32; bit < 64; ++bit) values.add(std::uint64_t{1} << bit);
  return values;
}

// Up to version 19, clang reports a constant that is out of an enum's range as a warning.
#pragma GCC diagnostic push
#if defined(__clang__) && __clang_major__ >= 16 && __clang_major__ < 20
#pragma GCC diagnostic ignored "-Wenum-constexpr-conversion"
#endif

template <class E, std::uint64_t Value>
concept EnumHolds = requires { typename std::integral_constant<E, static_cast<E>(Value)>; };

/// The bits of an E, without its sign. An enum with no fixed underlying type has only the
/// bits that its enumerators need, and clang refuses a constant beyond them.
template <class E, unsigned Bits = 1>
constexpr unsigned enumWidth() {
  using Number = std::underlying_type_t<E>;
  if constexpr (requires { E{Number{}}; }) {
    return std::numeric_limits<Number>::digits;
  } else if constexpr (Bits >= std::numeric_limits<Number>::digits) {
    return Bits;
  } else if constexpr (EnumHolds<E, std::uint64_t{1} << Bits>) {
    return enumWidth<E, Bits + 1>();
  } else {
    return EnumHolds<E, 1> ? Bits : 0;
  }
}

/// Whether a widened value fits `width` bits and perhaps a sign.
constexpr bool fitsEnum(std::uint64_t value, unsigned width, bool isSigned) {
  return width == 64 || value >> width == 0 || (isSigned && ~value >> width == 0);
}

template <unsigned Width, bool Signed>
inline constexpr EnumValues likelyValuesOfWidth = [] {
  const EnumValues all = likelyEnumValues();
  EnumValues fitting;
  for (std::size_t i = 0; i < all.size; ++i) {
    if (fitsEnum(all.at[i], Width, Signed)) fitting.add(all.at[i]);
  }
  return fitting;
}();

template <class E, const EnumValues& Values, std::size_t... I>
consteval const char* signatureOf(std::index_sequence<I...>) {
  return signatureWith<static_cast<E>(Values.at[I])...>();
}

#pragma GCC diagnostic pop

template <class E, const EnumValues& Values>
inline constexpr const char* enumSignature =
    signatureOf<E, Values>(std::make_index_sequence<Values.size>{});

/// `known`, and those of `tried` that have a name: ascending as unsigned numbers, each once.
constexpr EnumValues withNamed(EnumValues known, const EnumValues& tried, const char* signature) {
  SignatureReader reader(signature);
  for (std::size_t i = 0; i < tried.size; ++i) {
    if (reader.nextName().empty()) continue;
    std::size_t place = known.size;
    while (place > 0 && known.at[place - 1] > tried.at[i]) --place;
    if (place > 0 && known.at[place - 1] == tried.at[i]) continue;
    for (std::size_t last = known.size++; last > place; --last) known.at[last] = known.at[last - 1];
    known.at[place] = tried.at[i];
  }
  return known;
}

/// The values just after those that are `known` but were not `before`.
constexpr EnumValues valuesAfter(const EnumValues& known, const EnumValues& before, unsigned width,
                                 bool isSigned) {
  EnumValues next;
  for (std::size_t i = 0, old = 0; i < known.size; ++i) {
    if (old < before.size && before.at[old] == known.at[i]) {
      ++old;
      continue;
    }
    for (std::uint64_t step = 1; step <= enumeratorGap; ++step) {
      const std::uint64_t value = known.at[i] + step;
      if (i + 1 < known.size && value == known.at[i + 1]) break;
      const auto number = static_cast<std::int64_t>(value);
      const bool small = number >= leastSmallEnumerator && number <= greatestSmallEnumerator;
      if (!small && fitsEnum(value, width, isSigned)) next.add(value);
    }
  }
  return next;
}

template <class E>
struct EnumSearch {
  // Clang instantiates the enumerators of a template's member only once a name is looked up there.
  static_assert(!requires { E::perdureNoSuchEnumerator; });

  static constexpr unsigned width = enumWidth<E>();
  static constexpr bool isSigned =
      std::is_signed_v<std::underlying_type_t<E>> && EnumHolds<E, ~std::uint64_t{0}>;

  static constexpr EnumValues none{};
  static constexpr EnumValues listed = [] {
    EnumValues values;
    if constexpr (requires(E* tag) { perdureEnumerators(tag); }) {
      for (const E value : perdureEnumerators(static_cast<E*>(nullptr))) {
        values.add(static_cast<std::uint64_t>(value));
      }
    }
    return values;
  }();
  static constexpr EnumValues first =
      withNamed(withNamed(none, likelyValuesOfWidth<width, isSigned>,
                          enumSignature<E, likelyValuesOfWidth<width, isSigned>>),
                listed, enumSignature<E, listed>);

  /// Follows each run of enumerators to its end.
  template <const EnumValues& Known, const EnumValues& Before>
  struct Round {
    static constexpr EnumValues tried = valuesAfter(Known, Before, width, isSigned);
    static constexpr EnumValues known = withNamed(Known, tried, enumSignature<E, tried>);
  };
  template <const EnumValues& Known, const EnumValues& Before>
  static constexpr const EnumValues& follow() {
    if constexpr (Round<Known, Before>::known.size == Known.size) {
      return Known;
    } else {
      return follow<Round<Known, Before>::known, Known>();
    }
  }
};

template <class E>
inline constexpr EnumValues namedValues =
    EnumSearch<E>::template follow<EnumSearch<E>::first, EnumSearch<E>::none>();

/// The values of E that have names, ascending as unsigned numbers.
template <class E>
inline constexpr auto enumeratorValues = [] {
  std::array<std::uint64_t, namedValues<E>.size> values{};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = namedValues<E>.at[i];
  return values;
}();

/// For a SignatureReader: their names, in the same order.
template <class E>
inline constexpr const char* enumeratorNames = enumSignature<E, namedValues<E>>;

template <class E>
constexpr bool hasEnumerator(std::string_view name) {
  SignatureReader names(enumeratorNames<E>);
  for (std::size_t left = enumeratorValues<E>.size(); left > 0; --left) {
    if (names.nextName() == name) return true;
  }
  return false;
}

}  // namespace perdure::detail

#pragma GCC visibility pop
