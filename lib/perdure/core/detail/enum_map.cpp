#include "perdure/core/detail/enum_map.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

namespace perdure::detail {
namespace {

std::uint64_t namedBits(const TypeNode& type) {
  std::uint64_t bits = 0;
  for (const Enumerator& each : type.enumerators) {
    if (std::has_single_bit(each.value)) bits |= each.value;
  }
  return bits;
}

bool declares(const TypeNode& type, std::string_view from, std::string_view to) {
  return std::ranges::any_of(
      type.renames, [&](const Rename& rename) { return rename.from == from && rename.to == to; });
}

/// Our values by each name that the stored enum may have for them.
std::map<std::string_view, std::uint64_t> valuesByStoredName(const TypeNode& stored,
                                                             const TypeNode& ours) {
  std::map<std::string_view, std::uint64_t> present;
  for (const Enumerator& each : ours.enumerators) present.emplace(each.name, each.value);
  auto values = present;
  const auto alias = [&](std::string_view storedName, std::string_view ourName) {
    if (const auto found = present.find(ourName); found != present.end()) {
      values.emplace(storedName, found->second);
    }
  };
  for (const Rename& rename : ours.renames) alias(rename.from, rename.to);
  for (const Rename& rename : stored.renames) alias(rename.to, rename.from);
  return values;
}

}  // namespace

bool isRenamed(const TypeNode& stored, std::string_view storedName, const TypeNode& ours,
               std::string_view ourName) {
  return declares(ours, storedName, ourName) || declares(stored, ourName, storedName);
}

bool isFlags(const TypeNode& type) {
  const auto& all = type.enumerators;
  if (all.empty() || all.back().value - all.front().value == all.size() - 1) return false;
  const std::uint64_t bits = namedBits(type);
  return std::ranges::all_of(all,
                             [&](const Enumerator& each) { return (each.value & ~bits) == 0; });
}

EnumMap::EnumMap(const TypeNode& stored, const TypeNode& ours)
    : stored_(stored),
      ours_(ours),
      storedBits_(namedBits(stored)),
      oursAreFlags_(isFlags(ours)),
      eitherAreFlags_(oursAreFlags_ || isFlags(stored)) {
  const auto values = valuesByStoredName(stored, ours);
  for (const Enumerator& each : stored.enumerators) {
    const auto found = values.find(each.name);
    if (found == values.end()) {
      complete_ = false;
      targets_.emplace_back();
    } else {
      moved_ = moved_ || found->second != each.value;
      targets_.emplace_back(found->second);
    }
  }
}

std::optional<std::uint64_t> EnumMap::mapFlags(std::uint64_t value) const {
  if ((value & ~storedBits_) != 0) return std::nullopt;
  std::uint64_t mapped = 0;
  for (; value != 0; value &= value - 1) {
    const Enumerator* flag = enumeratorOf(stored_, std::uint64_t{1} << std::countr_zero(value));
    const auto target = targets_[static_cast<std::size_t>(flag - stored_.enumerators.data())];
    if (!target || !std::has_single_bit(*target)) return std::nullopt;
    mapped |= *target;
  }
  return mapped;
}

Result<std::uint64_t> EnumMap::map(std::uint64_t value) const {
  if (const Enumerator* named = enumeratorOf(stored_, value)) {
    const auto target = targets_[static_cast<std::size_t>(named - stored_.enumerators.data())];
    if (!target) {
      return fail(ErrorCode::Invalid,
                  fmt::format("holds {}, which this program's enum does not have; if it has a new "
                              "name, declare that with PERDURE_RENAMED_ENUMERATORS",
                              named->name));
    }
    // A mask such as All grows with each new flag, which the stored value did not have.
    if (oursAreFlags_ && std::popcount(value) > 1) {
      if (const auto flags = mapFlags(value); flags && (*flags & ~*target) == 0) return *flags;
    }
    return *target;
  }
  const bool ofFlags = value != 0 && (value & ~storedBits_) == 0;
  const auto mapped = ofFlags ? mapFlags(value) : std::optional(value);
  const bool meansOther =
      mapped && moved_ && !(ofFlags && eitherAreFlags_) &&
      (enumeratorOf(ours_, *mapped) != nullptr || (value != 0 && eitherAreFlags_));
  if (mapped && !meansOther) return *mapped;
  return fail(ErrorCode::Invalid,
              fmt::format("holds {}, which has no name, and the enumerators have changed since",
                          static_cast<std::int64_t>(value)));
}

}  // namespace perdure::detail
