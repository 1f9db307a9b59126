// The rules of change: which differences between two descriptions are safe.
//
// Encoded fields carry numbers and no names. So bytes that an older type wrote may well decode
// without an error, and mean something else: two swapped integers, say. To catch that, the writer's
// description is kept with the bytes, and is compared with the reader's before anything is decoded.
// The outcome is a refusal that names the field, or a Mapping.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "perdure/core/detail/enum_map.hpp"
#include "perdure/core/detail/schema.hpp"
#include "perdure/core/result.hpp"

namespace perdure::detail {

/// What is read, which decides how far its type may have changed.
enum class Purpose : std::uint8_t {
  /// The reader may have more fields and alternatives, and may have retired some.
  EventOrMessage,
  /// The same, and the writer may have more too: a receiver is upgraded before its askers.
  Reply,
  /// Neither side may have more: a new field would miss the effect of the events before the
  /// snapshot.
  Snapshot,
};

/// How closely a type resembles a stored description, from best to worst.
enum class Fit : std::uint8_t {
  Identical,
  /// The same fields, and every stored enumerator.
  SameFields,
  /// The same fields, but some values are refused for their enumerator.
  FewerEnumerators,
  /// Fields or alternatives were appended, retired or renamed.
  Evolved,
};

/// How values that were written as `stored` are read as `ours`. See transcode.hpp.
struct Mapping {
  const Schema* stored = nullptr;
  const Schema* ours = nullptr;
  Fit fit = Fit::Identical;
  /// Whether bytes have to be transcoded before `ours` can decode them.
  bool transcodes = false;
  /// By the positions of the two nodes. Enums whose values keep their numbers are left out.
  std::map<std::pair<std::uint32_t, std::uint32_t>, EnumMap> enums{};
  /// The enums that are stored without names, with the positions of ours.
  std::map<std::uint32_t, std::uint32_t> unnamedEnums{};
};

/// Invalid, naming the field, if the type has changed too much. Cheap when repeated, and from any
/// thread. The mapping lives as long as `stored`, and `ours` must too.
Result<const Mapping*> mappingOf(const Schema& stored, const Schema& ours, Purpose purpose);

/// An outcome of `mappingOf`, which the stored schema remembers.
struct KnownMapping {
  static const KnownMapping& of(const Schema& stored, const Schema& ours, Purpose purpose);

  const Schema* ours;
  Purpose purpose;
  Result<Mapping> mapping;
  const KnownMapping* next;
};

}  // namespace perdure::detail
