// A value whose type its holder does not know.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "perdure/actor/detail/body.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {

struct DescribedType {
  const Schema* schema = nullptr;
};
/// The peer that encoded a value, as in an EncodedBody. Decoding a message of that peer sets it.
struct ValueOrigin {
  std::string peer;
};

}  // namespace detail

template <>
struct Codec<detail::DescribedType> {
  static constexpr std::string_view name = "perdure.describedType";
  using Stored = std::string;
  static Stored toStored(const detail::DescribedType& type);
  static Result<detail::DescribedType> fromStored(const Stored& description);
};

template <>
struct Codec<detail::ValueOrigin> {
  static constexpr std::string_view name = "perdure.valueOrigin";
  using Stored = std::string;
  static const Stored& toStored(const detail::ValueOrigin& origin) { return origin.peer; }
  static Result<detail::ValueOrigin> fromStored(Stored peer);
};

/// The encoding of any value that can be stored, with the description of its type. It may be a
/// field of a record, and another build or a peer reads it by the rules for changing a record.
class AnyValue {
 public:
  AnyValue() = default;
  /// `bytes` are checked when they are read.
  AnyValue(const detail::Schema& schema, std::string bytes)
      : type_{&schema}, bytes_(std::move(bytes)) {}

  /// Throws as `encode` does.
  template <class T>
  static AnyValue of(const T& value) {
    static_assert(detail::Encodable<T>,
                  "perdure: this value cannot be stored; give its type PERDURE_RECORD or a Codec");
    AnyValue made;
    if constexpr (detail::Encodable<T>) {
      made.type_.schema = &detail::schemaOf<T>();
      detail::encodeTo(made.bytes_, value);
    }
    return made;
  }

  /// Invalid, naming the field, if it is empty or its type differs too much from T.
  template <class T>
  Result<T> as() const {
    Result<detail::BodyPtr> body = read(detail::valueType<T>);
    if (!body) return fail(std::move(body).error());
    return Result<T>(tl::in_place, std::move(detail::valueOf<T>(**body)));
  }
  /// Whether it is as `of<T>` in this process makes it.
  template <class T>
  bool isExactly() const {
    return type_.schema == &detail::schemaOf<T>() && origin_.peer.empty();
  }

  bool empty() const { return type_.schema == nullptr; }
  /// A record's stored name, or the spelling of another type.
  std::string_view typeName() const { return empty() ? std::string_view() : type_.schema->name(); }
  /// Null if it is empty.
  const detail::Schema* schema() const { return type_.schema; }
  const std::string& bytes() const { return bytes_; }
  /// Bytes that are equal for equal values of one type, whatever the order of their sets and maps.
  Result<std::string> canonicalBytes() const;
  /// What it adds to a record, with its description.
  std::size_t size() const;

  PERDURE_RECORD("perdure.anyValue", type_, bytes_, origin_);

 private:
  Result<detail::BodyPtr> read(const detail::ValueType& type) const;

  detail::DescribedType type_;
  std::string bytes_;
  detail::ValueOrigin origin_;
};

}  // namespace perdure

#pragma GCC visibility pop
