// The record of operators' actions. It lies in the journal's bookmarks and not in an actor, since
// it must be written when the store is full or actors cannot be reached, and by any node.
#pragma once

#include <cstdint>
#include <string>

#include "perdure/admin/detail/paging.hpp"
#include "perdure/system/system.hpp"

namespace perdure::admin {

class AuditLog {
 public:
  explicit AuditLog(System& system) : system_(system) {}

  /// Gives `entry` its number, time and node, and completes once it is durable. Call it before the
  /// action, so that a crash cannot leave one without a record.
  Task<Result<void>> begin(AuditEntry& entry);
  /// Replaces the entry with one that has its outcome.
  Task<Result<void>> end(AuditEntry entry);
  /// Newest first.
  Task<Result<Page<AuditEntry>>> list(Window window);

 private:
  Task<Result<void>> store(const AuditEntry& entry);

  System& system_;
  std::uint64_t lastNumber_ = 0;
};

}  // namespace perdure::admin
