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

namespace perdure::detail {

inline constexpr std::size_t maxDescriptionSize = std::size_t{256} << 10U;

/// Immutable and interned for the life of the process, so equal descriptions are one object.
/// Everything here may be used from any thread.
class Schema {
 public:
  /// Parses a description from a journal or a peer. Corrupt if it is malformed; Invalid if it is of
  /// a newer format; Full once the process holds its limit of descriptions.
  static Result<const Schema*> intern(std::string_view description);

  /// The record's stored name. For a value that is no record, the spelling of its type.
  std::string_view name() const { return name_; }
  std::string_view description() const { return description_; }
  /// XXH3 of the description: what a stored record carries. Never 0.
  std::uint64_t fingerprint() const { return fingerprint_; }
  TypeNodes types() const { return types_; }

 private:
  friend class SchemaTable;
  friend Result<void> checkReadable(const Schema& stored, const Schema& ours);
  friend Result<void> checkMatches(const Schema& stored, const Schema& ours);

  explicit Schema(std::vector<TypeNode> types);

  std::vector<TypeNode> types_;
  std::string name_;
  std::string description_;
  std::uint64_t fingerprint_ = 0;
  // The last schemas that passed each check against this one.
  mutable std::atomic<const Schema*> readableAs_ = nullptr;
  mutable std::atomic<const Schema*> matches_ = nullptr;
};

/// Whether bytes written as `stored` can be decoded as `ours`; else Invalid, naming the field.
/// Cheap when repeated. `ours` must live as long as `stored`.
Result<void> checkReadable(const Schema& stored, const Schema& ours);

/// Whether a snapshot written as `stored` is exactly a state of type `ours`.
Result<void> checkMatches(const Schema& stored, const Schema& ours);

}  // namespace perdure::detail
