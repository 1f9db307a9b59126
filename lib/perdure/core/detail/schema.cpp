#include "perdure/core/detail/schema.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "perdure/core/detail/codec.hpp"
#include "perdure/core/detail/compatibility.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/schema_table.hpp"

namespace perdure::detail {
namespace {

constexpr char newestFormat = 2;
/// The memory that descriptions of other builds' types may take in the table of the process.
constexpr std::size_t processLimit = std::size_t{64} << 20U;

struct NodeOfFormat1 {
  TypeKind kind = TypeKind::Unit;
  std::string name;
  std::uint64_t size = 0;
  std::uint64_t per = 0;
  std::vector<std::uint32_t> parts;
  std::vector<std::string> fields;
  PERDURE_RECORD("perdure.type", kind, name, size, per, parts, fields);
};

/// In the oldest format that can say it all, so that a type which has not changed keeps its
/// fingerprint.
std::string descriptionOfNodes(const std::vector<TypeNode>& types) {
  std::vector<NodeOfFormat1> plain;
  for (const TypeNode& type : types) {
    if (!type.enumerators.empty() || !type.renames.empty() || type.version != 1) break;
    plain.push_back({type.kind, type.name, type.size, type.per, type.parts, type.fields});
  }
  const bool format1 = plain.size() == types.size();
  std::string description(1, format1 ? char{1} : newestFormat);
  format1 ? encodeTo(description, plain) : encodeTo(description, types);
  return description;
}

tl::unexpected<Error> damaged(std::string_view why) {
  return fail(ErrorCode::Corrupt, fmt::format("the description of a type is damaged: {}", why));
}

Result<std::vector<TypeNode>> parse(std::string_view description) {
  if (description.empty() || description[0] == 0) return damaged("it has no version");
  if (static_cast<unsigned char>(description[0]) > newestFormat) {
    return fail(
        ErrorCode::Invalid,
        fmt::format("the description of a type has format {}, and this release reads up to {}: "
                    "use a newer Perdure",
                    static_cast<unsigned char>(description[0]), int{newestFormat}));
  }
  if (description.size() > maxDescriptionSize) return damaged("it is too long");
  std::vector<TypeNode> types;
  const auto decoded = decodeInto(description.substr(1), types);
  if (!decoded) return damaged(decoded.error().message);
  if (!wellFormed(types)) return damaged("its parts do not form a type");
  return types;
}

/// An upper estimate: the text is held twice, and a vector may be half empty.
std::size_t footprint(const Schema& schema) {
  auto bytes = sizeof(Schema) + 512 + 3 * schema.description().size();
  for (const auto& type : schema.types()) {
    bytes +=
        2 * (sizeof(TypeNode) + type.parts.size() * sizeof(std::uint32_t) +
             type.fields.size() * sizeof(std::string) +
             type.enumerators.size() * sizeof(Enumerator) + type.renames.size() * sizeof(Rename));
  }
  return bytes;
}

}  // namespace

Schema::Schema(std::vector<TypeNode> types)
    : types_(std::move(types)),
      name_(spell(types_, types_[0])),
      description_(descriptionOfNodes(types_)) {
  fingerprint_ = std::max<std::uint64_t>(XXH3_64bits(description_.data(), description_.size()), 1);
}

Schema::~Schema() {
  for (const KnownMapping* known = mappings_.load(); known != nullptr;) {
    delete std::exchange(known, known->next);
  }
}

std::string Schema::descriptionOf(const std::vector<TypeNode>& types) {
  return descriptionOfNodes(types);
}

Result<const Schema*> Schema::intern(std::string_view description) {
  return SchemaTable::ofProcess().intern(description);
}

SchemaTable& SchemaTable::ofProcess() {
  // Never destroyed: other threads and static objects may use schemas while the process exits.
  static auto* const table = new SchemaTable(processLimit);
  return *table;
}

Result<const Schema*> SchemaTable::intern(std::string_view description) {
  if (const auto* known = find(description)) return known;
  PERDURE_GET(auto types, parse(description));
  std::unique_ptr<Schema> schema(new Schema(std::move(types)));
  if (schema->description() != description) return damaged("it is not in canonical form");
  const auto cost = footprint(*schema);
  return insert(std::move(schema), cost);
}

const Schema& SchemaTable::adopt(std::vector<TypeNode> types) {
  std::unique_ptr<Schema> schema(new Schema(std::move(types)));
  // What is stored now must be accepted by `intern` later.
  if (!wellFormed(schema->types()) || schema->description().size() > maxDescriptionSize) {
    throw std::length_error(fmt::format("the type {} is too complex to describe", schema->name()));
  }
  return **insert(std::move(schema), 0);
}

const Schema* SchemaTable::find(std::string_view description) {
  const std::lock_guard lock(mutex_);
  const auto found = schemas_.find(description);
  return found == schemas_.end() ? nullptr : found->second.get();
}

Result<const Schema*> SchemaTable::insert(std::unique_ptr<Schema> schema, std::size_t cost) {
  const std::lock_guard lock(mutex_);
  const auto description = schema->description();
  if (const auto found = schemas_.find(description); found != schemas_.end()) {
    return found->second.get();
  }
  if (cost > limit_ - used_) {
    return fail(ErrorCode::Full,
                fmt::format("cannot keep the description of {}: descriptions of other builds' "
                            "types have reached their limit of {} bytes",
                            schema->name(), limit_));
  }
  used_ += cost;
  return schemas_.emplace(description, std::move(schema)).first->second.get();
}

}  // namespace perdure::detail
