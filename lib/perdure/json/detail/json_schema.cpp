#include "perdure/json/detail/json_schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "perdure/core/detail/enum_map.hpp"
#include "perdure/json/detail/forms.hpp"
#include "perdure/json/json.hpp"

namespace perdure::detail {
namespace {

/// Equal for equal types, whichever description they are part of.
std::string structureOf(TypeNodes types, const TypeNode& type, std::vector<const TypeNode*>& seen) {
  const auto earlier = std::ranges::find(seen, &type);
  if (earlier != seen.end()) return fmt::format("#{}", earlier - seen.begin());
  seen.push_back(&type);
  TypeNode alone = type;
  alone.parts.clear();
  std::string text = encode(alone) + '(';
  for (const auto part : type.parts) text += structureOf(types, types[part], seen);
  return text + ')';
}

std::string componentName(std::string name) {
  const auto isBarred = [](char c) {
    return !((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
             c == '.' || c == '-');
  };
  std::ranges::replace_if(name, isBarred, '_');
  return name;
}

std::string closedObject(std::string_view properties, std::string_view more = {}) {
  return fmt::format(R"({{"type":"object","properties":{{{}}},"additionalProperties":false{}}})",
                     properties, more);
}

std::string objectOfOne(const std::string& quotedName, std::string_view schema) {
  return closedObject(fmt::format("{}:{}", quotedName, schema),
                      R"(,"required":[)" + quotedName + "]");
}

std::string describeInteger(const TypeNode& type) {
  const auto [least, most] = rangeOf(type);
  return fmt::format(R"({{"type":"integer","format":"{}int{}","minimum":{},"maximum":{}}})",
                     type.kind == TypeKind::Signed ? "" : "u", type.size,
                     static_cast<std::int64_t>(least), static_cast<std::uint64_t>(most));
}

std::string describeEnum(const TypeNode& type) {
  std::vector<std::string> names;
  for (const Enumerator& each : type.enumerators) {
    names.push_back(isFlags(type) ? each.name : quoteJson(each.name));
  }
  if (!isFlags(type)) {
    return fmt::format(R"({{"type":"string","enum":[{}]}})", fmt::join(names, ","));
  }
  const std::string name = fmt::format("({})", fmt::join(names, "|"));
  return fmt::format(R"({{"anyOf":[{{"type":"string","pattern":{}}},{{"const":0}}]}})",
                     quoteJson(fmt::format(R"(^{0}(\|{0})*$)", name)));
}

std::string describeBytes(const TypeNode& type) {
  const std::string count = type.kind == TypeKind::Bytes ? "*" : fmt::format("{{{}}}", type.size);
  return objectOfOne(R"("hex")",
                     R"({"type":"string","pattern":"^([0-9a-fA-F]{2}))" + count + R"($"})");
}

}  // namespace

std::string JsonSchemas::components() const {
  std::vector<std::string> members;
  for (const auto& [name, schema] : components_) members.push_back(quoteJson(name) + ":" + schema);
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

std::string JsonSchemas::describe(TypeNodes types, const TypeNode& type) {
  switch (type.kind) {
    case TypeKind::Unit:
    case TypeKind::Retired:
      return R"({"type":"null"})";
    case TypeKind::Bool:
      return R"({"type":"boolean"})";
    case TypeKind::Signed:
    case TypeKind::Unsigned:
      return describeInteger(type);
    case TypeKind::Float:
      return fmt::format(R"({{"type":"number","format":"{}"}})",
                         type.size == 32 ? "float" : "double");
    case TypeKind::String:
      return R"({"type":"string"})";
    case TypeKind::Bytes:
    case TypeKind::FixedBytes:
      return describeBytes(type);
    case TypeKind::Enum:
      return type.enumerators.empty() ? describe(types, types[type.parts[0]]) : describeEnum(type);
    case TypeKind::Duration:
      return fmt::format(R"({{"description":"In units of {}/{} s.",{})", type.size, type.per,
                         describe(types, types[type.parts[0]]).substr(1));
    case TypeKind::Time:
      if (!isCalendarTime(types, type)) return describe(types, types[type.parts[0]]);
      return R"({"type":"string","format":"date-time"})";
    case TypeKind::Custom:
    case TypeKind::Record:
      return refer(types, type);
    default:
      return describeContainer(types, type);
  }
}

std::string JsonSchemas::refer(TypeNodes types, const TypeNode& type) {
  std::vector<const TypeNode*> seen;
  const auto [entry, isNew] = names_.try_emplace(structureOf(types, type, seen));
  std::string& name = entry->second;
  if (isNew) {
    name = componentName(type.name);
    for (int number = 2; components_.contains(name); ++number) {
      name = fmt::format("{}-{}", componentName(type.name), number);
    }
    std::string& component = components_[name];
    component = type.kind == TypeKind::Record ? describeRecord(types, type)
                                              : describe(types, types[type.parts[0]]);
  }
  return fmt::format(R"({{"$ref":"#/components/schemas/{}"}})", name);
}

std::string JsonSchemas::describeRecord(TypeNodes types, const TypeNode& type) {
  std::vector<std::string> properties;
  for (std::size_t index = 0; index < type.parts.size(); ++index) {
    const TypeNode& field = types[type.parts[index]];
    if (field.kind == TypeKind::Retired) continue;
    properties.push_back(quoteJson(type.fields[index]) + ":" + describe(types, field));
  }
  return closedObject(fmt::to_string(fmt::join(properties, ",")));
}

std::string JsonSchemas::describeContainer(TypeNodes types, const TypeNode& type) {
  if (isMapOfStrings(types, type)) {
    return fmt::format(R"({{"type":"object","additionalProperties":{}}})",
                       describe(types, types[types[type.parts[0]].parts[1]]));
  }
  std::vector<std::string> parts;
  for (const auto part : type.parts) {
    parts.push_back(describe(types, types[part]));
    if (type.kind == TypeKind::Variant) {
      parts.back() = objectOfOne(quoteJson(spell(types, types[part])), parts.back());
    }
  }
  const std::string all = fmt::to_string(fmt::join(parts, ","));
  switch (type.kind) {
    case TypeKind::Optional:
      return fmt::format(R"({{"anyOf":[{},{{"type":"null"}}]}})", all);
    case TypeKind::Variant:
      return fmt::format(R"({{"anyOf":[{}]}})", all);
    case TypeKind::Tuple:
      if (parts.empty()) return R"({"type":"array","maxItems":0})";
      return fmt::format(R"({{"type":"array","prefixItems":[{0}],"minItems":{1},"maxItems":{1}}})",
                         all, parts.size());
    case TypeKind::Array:
      return fmt::format(R"({{"type":"array","items":{0},"minItems":{1},"maxItems":{1}}})", all,
                         type.size);
    default:
      return fmt::format(R"({{"type":"array","items":{}{}}})", all,
                         type.kind == TypeKind::List ? "" : R"(,"uniqueItems":true)");
  }
}

}  // namespace perdure::detail
