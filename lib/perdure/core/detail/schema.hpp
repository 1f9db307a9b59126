// The description of an encoded type, as journals and peers keep it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/detail/type.hpp"
#include "perdure/core/result.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

inline constexpr std::size_t maxDescriptionSize = std::size_t{256} << 10U;

struct KnownMapping;

/// Immutable and interned for the life of the process, so equal descriptions are one object.
/// Everything here may be used from any thread.
class Schema {
 public:
  /// Parses a description from a journal or a peer. Corrupt if it is malformed; Invalid if it is of
  /// a newer format; Full once the process holds its limit of descriptions.
  static Result<const Schema*> intern(std::string_view description);
  /// What `intern` takes for these nodes.
  static std::string descriptionOf(const std::vector<TypeNode>& types);

  ~Schema();

  /// The record's stored name. For a value that is no record, the spelling of its type.
  std::string_view name() const { return name_; }
  std::string_view description() const { return description_; }
  /// XXH3 of the description: what a stored record carries. Never 0.
  std::uint64_t fingerprint() const { return fingerprint_; }
  TypeNodes types() const { return types_; }

 private:
  friend class SchemaTable;
  friend struct KnownMapping;

  explicit Schema(std::vector<TypeNode> types);

  std::vector<TypeNode> types_;
  std::string name_;
  std::string description_;
  std::uint64_t fingerprint_ = 0;
  /// How this schema compared with each type that was to read it: a list that only grows.
  mutable std::atomic<const KnownMapping*> mappings_ = nullptr;
};

}  // namespace perdure::detail

#pragma GCC visibility pop
