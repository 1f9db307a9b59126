#include "perdure/core/detail/type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <string_view>

#include "perdure/core/detail/checks.hpp"
#include "perdure/core/detail/wire.hpp"

namespace perdure::detail {
namespace {

constexpr int anyNumber = -1;
constexpr int maxWrappers = 16;

/// Which members of a node a kind uses.
struct KindRules {
  std::string_view word;
  int parts = 0;
  bool sized = false;
  bool named = false;
};

constexpr std::array<KindRules, 21> kinds{{
    {"monostate"},
    {"retired"},
    {"bool"},
    {"int", 0, true},
    {"uint", 0, true},
    {"float", 0, true},
    {"string"},
    {"bytes"},
    {"bytes", 0, true},
    {"enum", 1},
    {"duration", 1, true},
    {"time", 1, false, true},
    {"", 1, false, true},
    {"optional", 1},
    {"variant", anyNumber},
    {"tuple", anyNumber},
    {"list", 1},
    {"array", 1, true},
    {"set", 1},
    {"map", 1},
    {"", anyNumber, false, true},
}};

const KindRules& rulesOf(const TypeNode& type) {
  return kinds[static_cast<std::size_t>(type.kind)];
}

void spellTo(std::string& text, TypeNodes types, const TypeNode& type) {
  if (text.size() > maxTypeNameSize) return;
  if (isNamed(type)) {
    text += type.name;
    return;
  }
  const auto& rules = rulesOf(type);
  text += rules.word;
  if (rules.parts == 0) {
    if (rules.sized) text += std::to_string(type.size);
    return;
  }
  text += '<';
  if (rules.named) text += type.name + ", ";
  std::string_view separator;
  for (const auto part : type.kind == TypeKind::Map ? types[type.parts[0]].parts : type.parts) {
    text += std::exchange(separator, ", ");
    spellTo(text, types, types[part]);
  }
  if (type.kind == TypeKind::Array) text += fmt::format(", {}", type.size);
  if (type.kind == TypeKind::Duration) text += fmt::format(", {}/{} s", type.size, type.per);
  text += '>';
}

bool sizeFitsKind(const TypeNode& type) {
  const bool wide = type.size == 32 || type.size == 64;
  switch (type.kind) {
    case TypeKind::Signed:
    case TypeKind::Unsigned:
      return wide || type.size == 8 || type.size == 16;
    case TypeKind::Float:
      return wide;
    default:
      return rulesOf(type).sized || type.size == 0;
  }
}

bool fieldsFitKind(const TypeNode& type) {
  if (type.kind != TypeKind::Record) return type.fields.empty();
  const std::set<std::string_view> names(type.fields.begin(), type.fields.end());
  return type.fields.size() == type.parts.size() && names.size() == type.fields.size();
}

bool namesFitKind(const TypeNode& type) {
  const bool record = type.kind == TypeKind::Record;
  if (type.version == 0 || (type.version != 1 && !record)) return false;
  if (type.kind != TypeKind::Enum) {
    return type.enumerators.empty() && (record || type.renames.empty());
  }
  std::set<std::string_view> names;
  for (const Enumerator& each : type.enumerators) {
    if (each.name.empty() || !names.insert(each.name).second) return false;
  }
  return std::ranges::adjacent_find(type.enumerators, std::greater_equal(), &Enumerator::value) ==
         type.enumerators.end();
}

bool nodeWellFormed(const TypeNode& type) {
  if (static_cast<std::size_t>(type.kind) >= kinds.size()) return false;
  const auto& rules = rulesOf(type);
  return (rules.parts == anyNumber || std::ssize(type.parts) == rules.parts) &&
         rules.named != type.name.empty() && type.name.size() <= maxTypeNameSize &&
         (type.kind == TypeKind::Duration) == (type.per != 0) && sizeFitsKind(type) &&
         fieldsFitKind(type) && namesFitKind(type);
}

/// Checks the node at `next` and those under it, which must follow it in the order of first use.
bool treeWellFormed(TypeNodes types, std::size_t& next, int depth) {
  if (next == types.size() || depth > maxNesting) return false;
  const auto& type = types[next++];
  return nodeWellFormed(type) && std::ranges::all_of(type.parts, [&](std::uint32_t part) {
           if (part == next) return treeWellFormed(types, next, depth + 1);
           return part < next && isNamed(types[part]);
         });
}

bool partsFitKind(TypeNodes types, const TypeNode& type) {
  if (type.kind == TypeKind::Map) {
    const auto& entry = types[type.parts[0]];
    return entry.kind == TypeKind::Tuple && entry.parts.size() == 2;
  }
  if (type.kind == TypeKind::Enum) {
    const TypeKind number = types[type.parts[0]].kind;
    return number == TypeKind::Bool || number == TypeKind::Signed || number == TypeKind::Unsigned;
  }
  // A wrapper consumes no byte, so a ring of them would never end.
  const auto* inner = &type;
  for (int wrappers = 0; isStoredAsItsPart(*inner); ++wrappers) {
    if (wrappers == maxWrappers) return false;
    inner = &types[inner->parts[0]];
  }
  return true;
}

}  // namespace

WireType wireTypeOf(const TypeNode& type) {
  switch (type.kind) {
    case TypeKind::Enum:
    case TypeKind::Bool:
    case TypeKind::Signed:
    case TypeKind::Unsigned:
      return WireType::Varint;
    case TypeKind::Float:
      return type.size == 32 ? WireType::Fixed32 : WireType::Fixed64;
    default:
      return WireType::Delimited;
  }
}

const Enumerator* enumeratorOf(const TypeNode& type, std::uint64_t value) {
  const auto found = std::ranges::lower_bound(type.enumerators, value, {}, &Enumerator::value);
  return found != type.enumerators.end() && found->value == value ? &*found : nullptr;
}

std::string spell(TypeNodes types, const TypeNode& type) {
  std::string text;
  spellTo(text, types, type);
  if (text.size() > maxTypeNameSize) text.erase(maxTypeNameSize - 3).append("...");
  return text;
}

bool wellFormed(TypeNodes types) {
  std::size_t next = 0;
  return treeWellFormed(types, next, 0) && next == types.size() &&
         std::ranges::all_of(types, [&](const auto& type) { return partsFitKind(types, type); });
}

}  // namespace perdure::detail
