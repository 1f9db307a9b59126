// One node of a description. All of this is a stored format: see docs/records.md.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "perdure/core/detail/wire.hpp"
#include "perdure/core/fields.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

enum class TypeKind : std::uint8_t {
  Unit = 0,
  Retired = 1,
  Bool = 2,
  Signed = 3,    ///< `size` bits
  Unsigned = 4,  ///< `size` bits
  Float = 5,     ///< `size` bits
  String = 6,
  Bytes = 7,
  FixedBytes = 8,  ///< `size` bytes
  Enum = 9,        ///< stored as its part, with the `enumerators` that are known
  Duration = 10,   ///< stored as its part, which counts `size` / `per` seconds
  Time = 11,       ///< stored as its part, a Duration on the clock `name`
  Custom = 12,     ///< stored as its part, by the Codec `name`
  Optional = 13,
  Variant = 14,
  Tuple = 15,
  List = 16,
  Array = 17,  ///< `size` elements
  Set = 18,
  Map = 19,     ///< its part is a Tuple of key and value
  Record = 20,  ///< `name`, and one of `fields` for each part
};

struct Enumerator {
  std::uint64_t value = 0;  ///< Widened with its sign.
  std::string name;
  PERDURE_RECORD("perdure.enumerator", value, name);
  bool operator==(const Enumerator&) const = default;
};

/// A former name of a field or an enumerator.
struct Rename {
  std::string from;
  std::string to;
  PERDURE_RECORD("perdure.rename", from, to);
};

struct TypeNode {
  TypeKind kind = TypeKind::Unit;
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t per = 0;
  std::vector<std::uint32_t> parts;  ///< Positions in the description.
  std::vector<std::string> fields;
  // Format 2 adds the rest.
  std::vector<Enumerator> enumerators{};  ///< By ascending value.
  std::vector<Rename> renames{};
  std::uint32_t version = 1;  ///< Of a record.
  PERDURE_RECORD("perdure.type", kind, name, size, per, parts, fields, enumerators, renames,
                 version);
};

/// The nodes of one description. The first is the type that it describes.
using TypeNodes = std::span<const TypeNode>;

/// Only these may be referred to twice, and so only these can be recursive.
inline bool isNamed(const TypeNode& type) {
  return type.kind == TypeKind::Record || type.kind == TypeKind::Custom;
}

inline bool isStoredAsItsPart(const TypeNode& type) {
  return type.kind >= TypeKind::Enum && type.kind <= TypeKind::Custom;
}

/// Of an enum, or of a type that is not stored as its part.
WireType wireTypeOf(const TypeNode& type);

/// The enumerator of `type` that has this value, or null.
const Enumerator* enumeratorOf(const TypeNode& type, std::uint64_t value);

/// As in "map<string, list<int64>>"; a record is spelled by its name. At most 255 bytes.
std::string spell(TypeNodes types, const TypeNode& type);

/// Whether nodes from outside are a description that the library could have made. The other
/// functions that take nodes rely on it.
bool wellFormed(TypeNodes types);

}  // namespace perdure::detail

#pragma GCC visibility pop
