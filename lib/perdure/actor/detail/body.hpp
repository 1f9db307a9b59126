// A message or a reply, whatever its type.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "perdure/core/detail/footprint.hpp"
#include "perdure/core/record.hpp"
#include "perdure/runtime/detail/pooled_bytes.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

class Body;
struct Mapping;
using BodyPtr = std::unique_ptr<Body>;

/// What the library can do with values of one C++ type, which has one ValueType. Its functions for
/// encoding are null if the type cannot be encoded.
struct ValueType {
  /// Empty unless it is a record.
  std::string_view name;
  const Schema& (*schema)() = nullptr;
  /// Appends the value's bytes. Throws what `encodeTo` throws.
  void (*encode)(const void* value, std::string& out) = nullptr;
  Result<BodyPtr> (*decode)(std::string_view bytes) = nullptr;
  SchemaBuilder::Describe describe = nullptr;
  /// Text that names the C++ type: see `cppNameOf`.
  const char* (*signature)() = nullptr;
  std::size_t size = 0;
  /// Null if its values own no memory.
  std::size_t (*heapBytes)(const void* value) = nullptr;
};

/// The type's name as the compiler spells it, for an error about two types that share a stored
/// name.
std::string_view cppNameOf(const ValueType& type);

/// A value, or the bytes of one: see EncodedBody.
class Body : public Pooled {
 public:
  virtual ~Body() = default;

  /// The type and the value are both null in an EncodedBody.
  const ValueType* type() const { return type_; }
  void* value() const { return value_; }

  /// Null if it cannot be encoded.
  const Schema* schema() const;
  /// Appends its bytes. After a failure `out` is as it was.
  Result<void> encode(std::string& out) const;
  void prefetchBytes() const;
  /// An estimate of the memory that its value or its bytes take.
  std::size_t footprint() const;

 protected:
  Body(const ValueType* type, void* value) : type_(type), value_(value) {}

 private:
  const ValueType* type_;
  void* value_;
};

class EncodedBody : public Body {
 public:
  /// `origin` is from `makeOrigin`, if a peer encoded it: its references are relative to that.
  EncodedBody(const Schema& schema, std::string_view encoded, std::string_view originPeer = {})
      : Body(nullptr, nullptr), written(schema), bytes(encoded), origin(originPeer) {}

  const Schema& written;
  PooledBytes bytes;
  PooledBytes origin;
};

inline void Body::prefetchBytes() const {
  if (type_ == nullptr) static_cast<const EncodedBody*>(this)->bytes.prefetchStart();
}

inline std::size_t Body::footprint() const {
  if (type_ == nullptr) return static_cast<const EncodedBody*>(this)->bytes.view().size();
  return type_->size + (type_->heapBytes != nullptr ? type_->heapBytes(value_) : 0);
}

/// Decodes bytes of `mapping.stored` as a `type`. `origin` is as in an EncodedBody.
Result<BodyPtr> decodeMapped(const ValueType& type, const Mapping& mapping, std::string_view bytes,
                             std::string_view origin = {});

/// Gives a body that holds a `wanted`, decoding it if need be.
Result<BodyPtr> convert(BodyPtr body, const ValueType& wanted);
/// The same for a reply, which may come from a newer program than the asker's.
Result<BodyPtr> convertReply(BodyPtr body, const ValueType& wanted);

/// `ourName` is what `peer` calls this system, which need not be this system's own name.
std::string makeOrigin(std::string_view peer, std::string_view ourName);

/// This system's name for the node that is `written` in the bytes that `convert` is decoding on
/// this thread. Empty for this system.
std::string_view peerMeantBy(std::string_view written);
/// The origin of those bytes, as in an EncodedBody.
std::string_view originOfDecoding();

template <class T>
class ValueBody;

template <class T>
const char* signatureOfType() {
  return __PRETTY_FUNCTION__;
}

template <class T>
constexpr ValueType describeValue() {
  ValueType type;
  type.size = sizeof(T);
  if constexpr (!std::is_trivially_destructible_v<T>) {
    type.heapBytes = [](const void* value) { return heapBytesOf(*static_cast<const T*>(value)); };
  }
  if constexpr (Named<T>) type.name = T::perdureName();
  if constexpr (Encodable<T>) {
    type.schema = schemaOf<T>;
    type.describe = Format<T>::describe;
    type.signature = signatureOfType<T>;
    type.encode = [](const void* value, std::string& out) {
      encodeTo(out, *static_cast<const T*>(value));
    };
    type.decode = [](std::string_view bytes) -> Result<BodyPtr> {
      auto body = std::make_unique<ValueBody<T>>([] { return blank<T>(); });
      auto decoded = decodeInto(bytes, body->held);
      if (!decoded) return fail(std::move(decoded).error());
      return BodyPtr(std::move(body));
    };
  }
  return type;
}

// Not const, so that no linker folds two that are equal: its address is the type's identity.
template <class T>
inline constinit ValueType valueType = describeValue<T>();

template <class T>
class ValueBody final : public Body {
 public:
  static_assert(alignof(T) <= poolGrain, "perdure: a message cannot be over-aligned");
  template <class Make>
  explicit ValueBody(Make make) : Body(&valueType<T>, &held), held(make()) {}

  T held;
};

/// `T{fields...}`, or a T from another.
template <class T, class... A>
T build(A&&... fields) {
  if constexpr (sizeof...(A) == 1 && (std::is_same_v<std::remove_cvref_t<A>, T> && ...)) {
    return T(std::forward<A>(fields)...);
  } else {
// As with a constructor, members that are left out keep their defaults.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wmissing-braces"
    return T{std::forward<A>(fields)...};
#pragma GCC diagnostic pop
  }
}

template <class T, class... A>
BodyPtr makeBody(A&&... fields) {
  return BodyPtr(new ValueBody<T>([&] { return detail::build<T>(std::forward<A>(fields)...); }));
}

template <class T>
T& valueOf(const Body& body) {
  return *static_cast<T*>(body.value());
}

/// How a message ended: with an error, a value or neither.
struct Answer {
  Answer() = default;
  [[gnu::cold]] explicit Answer(Error&& failure);
  [[gnu::cold]] explicit Answer(const Error& failure);

  template <class T>
  static Answer of(Result<T>&& result) {
    if (!result) return Answer(std::move(result).error());
    Answer answer;
    if constexpr (!std::is_void_v<T>) answer.value = makeBody<T>(std::move(*result));
    return answer;
  }

  std::unique_ptr<Error> error;
  BodyPtr value;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
