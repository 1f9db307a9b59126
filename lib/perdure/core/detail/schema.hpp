// The description of an encoded type, as journals and peers keep it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

/// Immutable and interned for the life of the process, so equal descriptions are one object.
/// Everything here may be used from any thread.
class Schema {
 public:
  /// Parses a description from a journal or a peer. Corrupt if it is malformed; Full once the
  /// process holds its limit of descriptions.
  static Result<const Schema*> intern(std::string_view description);

  /// The record's stored name. For a value that is no record, the spelling of its type.
  std::string_view name() const { return name_; }
  std::string_view description() const { return description_; }
  /// XXH3 of the description: what a stored record carries. Never 0.
  std::uint64_t fingerprint() const { return fingerprint_; }

 private:
  std::string name_;
  std::string description_;
  std::uint64_t fingerprint_ = 0;
};

/// Whether bytes written as `stored` can be decoded as `ours`; else Invalid, naming the field.
/// Cheap when repeated.
Result<void> checkReadable(const Schema& stored, const Schema& ours);

/// Whether a snapshot written as `stored` is exactly a state of type `ours`.
Result<void> checkMatches(const Schema& stored, const Schema& ours);

}  // namespace perdure::detail
