// How a C++ type is written, read and described. A format of T has:
//
//     static constexpr WireType wireType;
//     static void write(WireWriter&, const T&);
//     static void read(WireReader&, T&);  or  static T make(WireReader&);
//     static void describe(SchemaBuilder&);
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "perdure/core/detail/checks.hpp"
#include "perdure/core/detail/schema.hpp"
#include "perdure/core/detail/wire.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

template <class T>
struct CodecFormat;
template <class T>
struct RecordFormat;
/// Specialised for the types of the language and its library.
template <class T>
struct StandardFormat {};

template <class T>
concept Encodable = HasCodec<T> || Named<T> || requires { StandardFormat<T>::wireType; };

template <class T>
using Format = std::conditional_t<HasCodec<T>, CodecFormat<T>,
                                  std::conditional_t<Named<T>, RecordFormat<T>, StandardFormat<T>>>;

class SchemaBuilder {
 public:
  using Describe = void (*)(SchemaBuilder&);

  struct Shape {
    TypeKind kind;
    std::uint64_t size = 0;
    std::uint64_t per = 0;
    std::string_view name{};
    std::string_view fields{};
    const void* identity = nullptr;  ///< Of a named type, which is described only once.
    std::span<const std::uint64_t> enumerators{};
    const char* enumeratorNames = nullptr;  ///< For a SignatureReader.
    std::string_view renames{};
    std::uint32_t version = 1;
    void (*requireSound)() = nullptr;  ///< Throws if values of the type would not be stored whole.
  };

  static const Schema& build(Describe describe);
  /// Invalid, naming the type, if it or a type inside it cannot be stored.
  static Result<void> check(Describe describe);

  void add(const Shape& shape, std::initializer_list<Describe> parts = {});

 private:
  std::vector<TypeNode> types_;
  std::vector<const void*> identities_;
  bool checking_ = false;
  std::uint32_t added_ = 0;  ///< The position of the type that was described last.
};

// Not const, so that no linker merges two of them.
template <class T>
inline char identityOf = 0;

template <class T>
T blank() {
  static_assert(std::is_default_constructible_v<T>,
                "perdure: a record needs a default constructor in order to be decoded");
  if constexpr (std::is_default_constructible_v<T>) {
    return T();
  } else {
    __builtin_unreachable();
  }
}

template <class T>
T makeValue(WireReader& in) {
  if constexpr (requires { Format<T>::make(in); }) {
    return Format<T>::make(in);
  } else {
    auto value = blank<T>();
    Format<T>::read(in, value);
    return value;
  }
}

template <class T>
void readValue(WireReader& in, T& value) {
  if constexpr (requires { Format<T>::read(in, value); }) {
    Format<T>::read(in, value);
  } else {
    value = Format<T>::make(in);
  }
}

template <class T>
void writeField(WireWriter& out, std::uint64_t number, const T& value) {
  out.varint(tagOf(number, Format<T>::wireType));
  Format<T>::write(out, value);
}

/// Reads a field that must be there.
template <class T>
T makeField(WireReader& in, std::uint64_t number) {
  in.expectTag(tagOf(number, Format<T>::wireType));
  return makeValue<T>(in);
}

}  // namespace perdure::detail

#pragma GCC visibility pop
