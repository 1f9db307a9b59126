// Encodes, decodes and describes any Encodable value.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "perdure/core/detail/container_formats.hpp"
#include "perdure/core/detail/format.hpp"
#include "perdure/core/detail/scalar_formats.hpp"
#include "perdure/core/detail/schema.hpp"
#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

template <class T, class Fields,
          class Indexes = std::make_index_sequence<std::tuple_size_v<Fields>>>
struct FieldsFormat {
  static_assert(sizeof(T) == 0,
                "perdure: a field of this record cannot be stored; give its type PERDURE_RECORD or "
                "a Codec, or make it Transient<T> and leave it out");
  static void writeFields(WireWriter&, const T&);
  static void readFields(WireReader&, T&);
  static void describe(SchemaBuilder&);
};

template <class T, class... F, std::size_t... I>
  requires((Encodable<F> && !std::is_const_v<F>) && ...)
struct FieldsFormat<T, std::tuple<F&...>, std::index_sequence<I...>> {
  static void writeFields([[maybe_unused]] WireWriter& out, const T& record) {
    [[maybe_unused]] const auto fields = record.perdureFields();
    (writeOne<I + 1>(out, std::get<I>(fields)), ...);
  }
  static void readFields([[maybe_unused]] WireReader& in, T& record) {
    [[maybe_unused]] const auto fields = record.perdureFields();
    (readOne<I + 1>(in, std::get<I>(fields)), ...);
  }
  static void describe(SchemaBuilder& schema) {
    checkRecord<T>();
    schema.add({.kind = TypeKind::Record,
                .name = T::perdureName(),
                .fields = T::perdureFieldNames(),
                .identity = &identityOf<T>,
                .renames = renamesOf<T>(),
                .version = versionOf<T>(),
                .requireSound = requireEveryMemberListed<T>},
               {Format<F>::describe...});
  }

 private:
  // Zeros are written too: a field that is absent keeps its initialiser, which need not be zero.
  template <std::uint64_t Number, class Field>
  static void writeOne(WireWriter& out, const Field& field) {
    if constexpr (!std::is_same_v<Field, Retired>) writeField(out, Number, field);
  }
  template <std::uint64_t Number, class Field>
  static void readOne(WireReader& in, Field& field) {
    if constexpr (std::is_same_v<Field, Retired>) {
      in.skipField(Number);
    } else if (in.takeTag(tagOf(Number, Format<Field>::wireType))) {
      readValue(in, field);
    }
  }
};

template <class T>
struct RecordFormat {
  static constexpr WireType wireType = WireType::Delimited;
  static void write(WireWriter& out, const T& record) {
    const auto start = out.enter();
    writeFields(out, record);
    out.leave(start);
  }
  static void read(WireReader& in, T& record) {
    const char* const outer = in.enter();
    readFields(in, record);
    in.leave(outer);
  }
  static void describe(SchemaBuilder& schema) { FieldsFormat<T, FieldsOf<T>>::describe(schema); }

  static void writeFields(WireWriter& out, const T& record) {
    checkRecord<T>();
    requireEveryMemberListed<T>();
    FieldsFormat<T, FieldsOf<T>>::writeFields(out, record);
  }
  static void readFields(WireReader& in, T& record) {
    FieldsFormat<T, FieldsOf<T>>::readFields(in, record);
  }
};

template <class T>
concept CompleteCodec = Encodable<typename Codec<T>::Stored> &&
                        requires(const T& value, typename Codec<T>::Stored stored) {
                          requires !std::string_view(Codec<T>::name).empty();
                          requires std::string_view(Codec<T>::name).size() <= maxTypeNameSize;
                          {
                            Codec<T>::toStored(value)
                          } -> std::convertible_to<const typename Codec<T>::Stored&>;
                          { Codec<T>::fromStored(std::move(stored)) } -> std::same_as<Result<T>>;
                        };

[[noreturn]] void refusedByCodec(std::string_view name, const Error& error);

template <class T>
struct CodecFormat {
  static_assert(CompleteCodec<T>,
                "perdure: a Codec needs a name, a Stored type that can be stored, toStored, and a "
                "fromStored that returns Result<T>");
  using Stored = typename Codec<T>::Stored;

  static constexpr WireType wireType = Format<Stored>::wireType;
  static void write(WireWriter& out, const T& value) {
    Format<Stored>::write(out, Codec<T>::toStored(value));
  }
  static T make(WireReader& in) { return restore(makeValue<Stored>(in)); }
  static void describe(SchemaBuilder& schema) {
    schema.add({.kind = TypeKind::Custom, .name = Codec<T>::name, .identity = &identityOf<T>},
               {Format<Stored>::describe});
  }

  static T restore(Stored&& stored) {
    auto value = Codec<T>::fromStored(std::move(stored));
    if (!value) refusedByCodec(Codec<T>::name, value.error());
    return std::move(*value);
  }
};

// On its own a record is just its fields, and any other value is a field number 1.
template <class T>
void writeMessage(WireWriter& out, const T& value) {
  if constexpr (HasCodec<T>) {
    writeMessage<typename CodecFormat<T>::Stored>(out, Codec<T>::toStored(value));
  } else if constexpr (Named<T>) {
    RecordFormat<T>::writeFields(out, value);
  } else {
    writeField(out, 1, value);
  }
}

template <class T>
T makeMessage(WireReader& in) {
  if constexpr (HasCodec<T>) {
    return CodecFormat<T>::restore(makeMessage<typename CodecFormat<T>::Stored>(in));
  } else if constexpr (Named<T>) {
    auto record = blank<T>();
    RecordFormat<T>::readFields(in, record);
    return record;
  } else {
    return makeField<T>(in, 1);
  }
}

/// The error for the exception being handled. It rethrows std::bad_alloc, which says nothing about
/// the bytes.
Result<void> decodingFailed(const Schema& schema, std::string_view bytes);

template <Encodable T>
const Schema& schemaOf() {
  static const Schema& schema = SchemaBuilder::build(Format<T>::describe);
  return schema;
}

/// Appends to `out`, which must not be part of `value`. Throws std::length_error for a value that
/// is too deep to decode, and whatever a Codec throws; `out` is then as it was.
template <Encodable T>
void encodeTo(std::string& out, const T& value) {
  WireWriter writer(out);
  writeMessage(writer, value);
  writer.commit();
}

/// Whether reading a T replaces all that an earlier one of the same description left in it.
template <class T>
constexpr bool overwritesItself() {
  if constexpr (HasCodec<T>) {
    return false;
  } else if constexpr (Named<T>) {
    return []<class... F>(std::tuple<F&...>*) {
      return (overwritesItself<F>() && ...);
    }(static_cast<FieldsOf<T>*>(nullptr));
  } else {
    return std::is_scalar_v<T> || std::is_same_v<T, std::string> || std::is_same_v<T, Retired> ||
           requires { typename T::period; };
  }
}

/// `value` must be value-initialised unless it `overwritesItself`, and is unspecified after a
/// failure, which is always Corrupt.
template <Encodable T>
Result<void> decodeInto(std::string_view bytes, T& value) {
  try {
    WireReader in(bytes);
    if constexpr (Named<T> && !HasCodec<T>) {
      RecordFormat<T>::readFields(in, value);
    } else {
      value = makeMessage<T>(in);
    }
    in.finish();
    return {};
  } catch (...) {
    return decodingFailed(schemaOf<T>(), bytes);
  }
}

}  // namespace perdure::detail

#pragma GCC visibility pop
