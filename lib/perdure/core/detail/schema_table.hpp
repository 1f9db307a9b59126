#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "perdure/core/detail/schema.hpp"

namespace perdure::detail {

/// Owns schemas, one for each description. A table of its own keeps an untrusted source, such as a
/// connection, from using up the process's. May be used from any thread.
class SchemaTable {
 public:
  /// `limit` bounds the bytes of memory that `intern` may take.
  explicit SchemaTable(std::size_t limit) : limit_(limit) {}

  /// The table behind Schema::intern and schemaOf.
  static SchemaTable& ofProcess();

  Result<const Schema*> intern(std::string_view description);
  /// For a type of this program. These are finitely many, so the limit does not apply.
  const Schema& adopt(std::vector<TypeNode> types);

 private:
  const Schema* find(std::string_view description);
  Result<const Schema*> insert(std::unique_ptr<Schema> schema, std::size_t cost);

  std::size_t limit_;
  std::size_t used_ = 0;
  std::mutex mutex_;
  std::map<std::string_view, std::unique_ptr<Schema>> schemas_;
};

}  // namespace perdure::detail
