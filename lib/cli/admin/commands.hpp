// What the subcommands of `perdure admin` share.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/admin/client.hpp"
#include "cli/commands.hpp"

namespace perdure::cli {

struct AdminArguments {
  AdminAccess access;
  /// Empty: JSON unless the output is a terminal.
  std::optional<bool> json;
  bool wantsJson() const;
};

/// Adds subcommands to `perdure admin`.
class AdminCommands {
 public:
  using Body = std::function<Result<void>(const AdminClient&, const AdminArguments&)>;

  AdminCommands(CLI::App& admin, Action& chosen, std::shared_ptr<const AdminArguments> arguments)
      : admin_(admin), chosen_(chosen), arguments_(std::move(arguments)) {}

  CLI::App& parent() const { return admin_; }
  /// `body` gets a client with the token of `role()`.
  void onRun(CLI::App& command, std::function<admin::Role()> role, Body body) const;
  /// A subcommand that only reads.
  CLI::App& addView(const std::string& name, const std::string& description, Body body) const;

 private:
  CLI::App& admin_;
  Action& chosen_;
  std::shared_ptr<const AdminArguments> arguments_;
};

void addAdminLists(const AdminCommands& commands);
void addAdminDetails(const AdminCommands& commands);
void addAdminActions(const AdminCommands& commands);

/// The words that name something, as `perdure admin stuck` prints them, without the subject.
/// Invalid, saying which it takes, if there are too few or too many.
Result<admin::Item> itemNamed(admin::Subject subject, std::vector<std::string> words);
/// Such as "[KIND] ID".
std::string_view wordsFor(admin::Subject subject);

}  // namespace perdure::cli
