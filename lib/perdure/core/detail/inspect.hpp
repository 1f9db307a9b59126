// Reads encoded bytes by their description alone, without the type that wrote them.
#pragma once

#include <cstdint>
#include <string_view>

#include "perdure/core/detail/schema.hpp"
#include "perdure/core/result.hpp"

namespace perdure::detail {

/// Receives a value in the shape of JSON:
///  - a record is an object of its stored fields, without the retired ones;
///  - a variant is an object with one key, the spelling of its alternative;
///  - an empty optional and a monostate are null;
///  - the other containers are lists, and a map is a list of [key, value] lists;
///  - an enum is its enumerator's name, or "A|B" for flags, or its number if it has no name;
///  - durations and time points are their numbers, and a Codec's type is what it stores.
/// Keys and strings are any bytes, and last only for the call. By default a call does nothing.
class ValueVisitor {
 public:
  virtual ~ValueVisitor() = default;
  /// The type of the value that comes next, and then each type that it is stored as.
  virtual void type(const TypeNode&) {}
  virtual void null() {}
  virtual void boolean(bool) {}
  virtual void signedNumber(std::int64_t) {}
  virtual void unsignedNumber(std::uint64_t) {}
  virtual void real(double) {}
  virtual void string(std::string_view) {}
  virtual void bytes(std::string_view) {}
  virtual void beginList() {}
  virtual void endList() {}
  virtual void beginObject() {}
  virtual void key(std::string_view) {}
  virtual void endObject() {}
};

/// Corrupt, naming the field, if the bytes do not fit; the visitor has then seen part of a value.
Result<void> inspect(const Schema& schema, std::string_view bytes, ValueVisitor& visitor);

}  // namespace perdure::detail
