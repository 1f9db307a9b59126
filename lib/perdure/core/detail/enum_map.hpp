#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "perdure/core/detail/type.hpp"
#include "perdure/core/result.hpp"

namespace perdure::detail {

/// Whether a field or an enumerator called `storedName` is the one called `ourName`. Either side
/// may declare the rename, so that an older program can read what a newer one wrote.
bool isRenamed(const TypeNode& stored, std::string_view storedName, const TypeNode& ours,
               std::string_view ourName);

/// Whether an enum's values are evidently flags: each is a union of its named single bits, and they
/// are not just consecutive numbers.
bool isFlags(const TypeNode& type);

/// What each value of a stored enum is in this program's enum. Both nodes outlive it.
///
/// A value with a name follows its name, and a combination of flags follows its flags. Any other
/// value keeps its number, unless that number has come to mean something else.
class EnumMap {
 public:
  EnumMap(const TypeNode& stored, const TypeNode& ours);

  /// Whether this program has every stored enumerator.
  bool complete() const { return complete_; }
  /// Whether every value keeps its number.
  bool identical() const { return complete_ && !moved_; }

  /// Invalid if the value has no counterpart. The error continues "field 'x' ...".
  Result<std::uint64_t> map(std::uint64_t value) const;

 private:
  /// Empty unless `value` is made of stored flags, each of which is still a single bit.
  std::optional<std::uint64_t> mapFlags(std::uint64_t value) const;

  const TypeNode& stored_;
  const TypeNode& ours_;
  /// For each stored enumerator.
  std::vector<std::optional<std::uint64_t>> targets_;
  std::uint64_t storedBits_ = 0;
  bool oursAreFlags_;
  bool eitherAreFlags_;
  bool complete_ = true;
  bool moved_ = false;
};

}  // namespace perdure::detail
