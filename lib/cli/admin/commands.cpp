#include "cli/admin/commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "cli/queue.hpp"
#include "perdure/admin/detail/access_files.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/core/detail/propagate.hpp"

namespace perdure::cli {
namespace {

void addLink(const AdminCommands& commands) {
  auto readOnly = std::make_shared<bool>(false);
  auto& link =
      *commands.parent().add_subcommand("link", "Print a link that signs in to the console");
  link.group("Looking");
  link.add_flag("--read-only", *readOnly, "With the token that cannot act");
  commands.onRun(
      link, [readOnly] { return *readOnly ? admin::Role::Reader : admin::Role::Operator; },
      [](const AdminClient& client, const AdminArguments&) -> Result<void> {
        PERDURE_DO(client.get("session"));
        fmt::print("{}\n", client.link());
        return {};
      });
}

}  // namespace

bool AdminArguments::wantsJson() const { return json.value_or(::isatty(STDOUT_FILENO) == 0); }

void AdminCommands::onRun(CLI::App& command, std::function<admin::Role()> role, Body body) const {
  command.fallthrough();
  onCommand(command, chosen_,
            [arguments = arguments_, role = std::move(role), body = std::move(body)] {
              return AdminClient::open(arguments->access, role())
                  .and_then([&](const AdminClient& client) { return body(client, *arguments); });
            });
}

CLI::App& AdminCommands::addView(const std::string& name, const std::string& description,
                                 Body body) const {
  CLI::App& command = *admin_.add_subcommand(name, description)->group("Looking");
  onRun(command, [] { return admin::Role::Reader; }, std::move(body));
  return command;
}

std::string_view wordsFor(admin::Subject subject) {
  using enum admin::Subject;
  switch (subject) {
    case Delivery:
      return "[KIND] ID DELIVERY";
    case Timer:
      return "[KIND] ID KEY";
    case Actor:
      return "[KIND] ID";
    case Run:
      return "KIND ID";
    case Projection:
      return "NAME [POSITION]";
    case DeadLetter:
      return "BROKER QUEUE [MESSAGE]";
    case Store:
      return "";
    default:
      return "NAME";
  }
}

Result<admin::Item> itemNamed(admin::Subject subject, std::vector<std::string> words) {
  const std::string_view usage = wordsFor(subject);
  const auto most = static_cast<std::size_t>(std::ranges::count(usage, ' ') + !usage.empty());
  const std::size_t least = most - static_cast<std::size_t>(std::ranges::count(usage, '['));
  if (words.size() < least || words.size() > most) {
    return fail(ErrorCode::Invalid,
                fmt::format("name the {} as {}", admin::toString(subject), usage));
  }
  // A spawned actor has no kind.
  if (usage.starts_with("NAME") || (usage.starts_with('[') && words.size() == least)) {
    words.emplace(words.begin());
  }
  // An empty word, as from a shell's unset variable, must not come to mean all.
  if (words.size() == 3 && words[2].empty() && subject == admin::Subject::DeadLetter) {
    return fail(ErrorCode::Invalid, "the id of the message is empty");
  }
  words.resize(3);
  return admin::Item{subject, words[0], words[1], words[2]};
}

void addAdminCommands(CLI::App& app, Action& chosen) {
  auto arguments = std::make_shared<AdminArguments>();
  AdminAccess& access = arguments->access;
  access.directory = admin::defaultDirectory;
  auto& admin = *app.add_subcommand("admin", "See what a running program does, and act on it");
  admin.require_subcommand(1);
  admin
      .add_option("--at", access.directory, "Its journal's directory, or Options::admin.directory")
      ->envname("PERDURE_ADMIN")
      ->capture_default_str()
      ->type_name("DIR");
  admin.add_option("--url", access.url, "Its console's address, in place of the one found there")
      ->type_name("URL");
  admin.add_option("--token-file", access.tokenFile, "Likewise its token")->type_name("FILE");
  addTlsOptions(admin, access.tls);
  auto* json = admin.add_flag_callback(
      "--json", [arguments] { arguments->json = true; }, "One JSON value a line, as into a pipe");
  admin
      .add_flag_callback(
          "--table", [arguments] { arguments->json = false; }, "Tables, as on a terminal")
      ->excludes(json);

  const AdminCommands commands(admin, chosen, arguments);
  addLink(commands);
  addAdminDetails(commands);
  addAdminLists(commands);
  addAdminActions(commands);
}

}  // namespace perdure::cli
