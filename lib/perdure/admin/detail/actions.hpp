#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "perdure/admin/detail/audit_log.hpp"
#include "perdure/admin/detail/choosing.hpp"

namespace perdure::admin {

/// Takes an action from its request to its outcome: checks it, chooses its items, records it and
/// carries it out.
class Actions {
 public:
  Actions(System& system, AuditLog& auditLog, std::filesystem::path backups)
      : system_(system), auditLog_(auditLog), backups_(std::move(backups)) {}

  Task<Result<Outcome>> take(Action action, std::string client,
                             std::optional<std::string> idempotencyKey);

 private:
  /// What a dry run has shown, so that the operator's "yes" covers just that.
  struct Selection {
    std::string name;
    Timestamp made;
    /// The encoding of the action's verb, items and filter.
    std::string request;
    std::vector<Chosen> items;
  };

  Task<Result<std::vector<Chosen>>> itemsOf(const Action& action);
  std::string keep(const Action& action, std::vector<Chosen> items);

  System& system_;
  AuditLog& auditLog_;
  const std::filesystem::path backups_;
  std::deque<Selection> selections_;
};

}  // namespace perdure::admin
