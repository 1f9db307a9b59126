#pragma once

#include <map>
#include <string>

#include "perdure/core/detail/schema.hpp"

namespace perdure::detail {

/// JSON Schemas (2020-12) of what `toJson` writes and `fromJson` reads, as text. Records and
/// Codecs' types are described once, and referred to as in an OpenAPI document.
class JsonSchemas {
 public:
  std::string add(const Schema& type) { return describe(type.types(), type.types()[0]); }
  /// The object that belongs at #/components/schemas.
  std::string components() const;

 private:
  std::string describe(TypeNodes types, const TypeNode& type);
  std::string refer(TypeNodes types, const TypeNode& type);
  std::string describeRecord(TypeNodes types, const TypeNode& type);
  std::string describeContainer(TypeNodes types, const TypeNode& type);

  /// By structure, because two types may have one stored name.
  std::map<std::string, std::string> names_;
  std::map<std::string, std::string> components_;
};

}  // namespace perdure::detail
