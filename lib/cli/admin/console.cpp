// `perdure console`: the console of a store whose program is down.
#include "cli/admin/console.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <memory>

#include "cli/journal/files.hpp"
#include "cli/journal/json_lines.hpp"
#include "cli/journal/stores.hpp"
#include "perdure/admin/detail/access_files.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/connection_string.hpp"
#include "perdure/system/detail/at_rest.hpp"

namespace perdure::cli {
namespace {

Task<Result<void>> announceUntilStopped(System& system, std::string directory) {
  PERDURE_TRY(const std::string url, admin::findUrl(directory));
  PERDURE_TRY(const std::string token,
              admin::readToken(admin::tokenFile(directory, admin::Role::Reader)));
  fmt::print("{}\n", admin::signInLink(url, token));
  PERDURE_CHECK(flushLines());
  co_await system.stopRequested();
  co_return {};
}

/// The tokens last as long as the command, since the store's own directory must not change.
Result<void> showStore(Options options) {
  std::string directory = std::filesystem::temp_directory_path() / "perdure-console-XXXXXX";
  if (::mkdtemp(directory.data()) == nullptr) return systemFailure("could not create " + directory);
  options.admin.directory = directory;
  if (!detail::resemblesConnectionString(options.journal)) reportCrashesAsDamage(options.journal);
  const Result<void> shown = detail::runAtRest(
      std::move(options), [&](System& system) { return announceUntilStopped(system, directory); });
  std::filesystem::remove_all(directory);
  if (shown) return {};
  return fail(shown.error().code, "");  // `runAtRest` has logged it
}

}  // namespace

void addAdminServerOptions(CLI::App& command, const std::string& name, AdminOptions& options) {
  const std::string prefix = name == "--listen" ? "--tls" : name;
  command
      .add_option_function<std::string>(
          name, [&options](const std::string& address) { options.listen = address; },
          "Where to serve the console and the admin API")
      ->type_name("ADDR");
  command
      .add_option(prefix + "-certificate", options.tls.certificate, "To serve them over TLS (PEM)")
      ->type_name("FILE");
  command.add_option(prefix + "-key", options.tls.key, "Its private key")->type_name("FILE");
  command
      .add_option(name == "--listen" ? "--host" : name + "-host", options.hosts,
                  "A name by which browsers reach them; repeat it for more")
      ->allow_extra_args(false)
      ->default_str("")
      ->type_name("NAME");
}

void addConsoleCommand(CLI::App& app, Action& chosen) {
  auto options = std::make_shared<Options>();
  options->admin.listen = "127.0.0.1:0";
  auto& command = *app.add_subcommand(
      "console",
      "Show a backup, or a store whose program is down, in a browser; it changes nothing");
  command.add_option("journal", options->journal, "A directory, or postgresql://...")->required();
  addAdminServerOptions(command, "--listen", options->admin);
  command.add_flag("--insecure", options->admin.insecure, "Allow other machines without TLS");
  onCommand(command, chosen, [options] { return showStore(*options); });
}

}  // namespace perdure::cli
