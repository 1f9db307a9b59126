#include <fmt/format.h>

#include "perdure/admin/detail/access_files.hpp"
#include "perdure/admin/detail/routes.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/http/server.hpp"
#include "perdure/journal/detail/connection_string.hpp"
#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/system/detail/node.hpp"

namespace perdure::admin {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t maxConnections = 128;
constexpr std::string_view contentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types perdure";

bool isEncrypted(const AdminOptions& options) { return !options.tls.certificate.empty(); }

/// Absolute, and with no slash at its end.
fs::path directoryOf(const Options& options) {
  fs::path directory = options.admin.directory;
  if (directory.empty()) {
    const bool inFiles = !options.journal.empty() && !detail::isPostgresAddress(options.journal);
    directory = inFiles ? fs::path(options.journal) : fs::path(defaultDirectory);
  }
  return (fs::absolute(directory) / "").lexically_normal().parent_path();
}

/// For a client on this machine.
std::string urlOf(const AdminOptions& options, const std::string& bound) {
  std::string host = options.listen.text().substr(0, options.listen.text().rfind(':'));
  if (host == "0.0.0.0" || host == "[::]") {
    host = host == "[::]" ? "[::1]" : "127.0.0.1";
    // A certificate is for a name.
    if (isEncrypted(options)) {
      host = options.hosts.empty() || options.hosts[0] == "*" ? "localhost" : options.hosts[0];
    }
  }
  return fmt::format("{}://{}{}", isEncrypted(options) ? "https" : "http", host,
                     bound.substr(bound.rfind(':')));
}

Result<std::unique_ptr<Context>> makeContext(System& system, const fs::path& directory) {
  const AdminOptions& options = detail::Node::of(system).options().admin;
  PERDURE_DO(detail::splitAddress(options.listen.text()));
  const auto warn = [&](const std::string& text) { system.log(LogLevel::Warning, text); };
  PERDURE_GET(std::string forOperators, ensureToken(directory, Role::Operator, warn));
  PERDURE_GET(std::string forReaders, ensureToken(directory, Role::Reader, warn));
  return std::make_unique<Context>(
      system, Gate(std::move(forOperators), std::move(forReaders), isEncrypted(options)),
      options.backups.empty() ? fs::path(directory.string() + ".backups")
                              : fs::absolute(options.backups));
}

http::ServerOptions serverOptionsOf(const AdminOptions& options, const Context& context) {
  return {
      .listen = options.listen.text(),
      .tls = options.tls,
      .authorise = [&](const http::Request& request) { return authorise(context, request); },
      // The check of the address follows, in the words of these options.
      .insecure = true,
      .hosts = options.hosts,
      .openApi = false,
      .health = false,
      .limits = {.connections = maxConnections},
      .headers = {{"Content-Security-Policy", std::string(contentSecurityPolicy)},
                  {"X-Content-Type-Options", "nosniff"},
                  {"Referrer-Policy", "no-referrer"},
                  {"Cross-Origin-Opener-Policy", "same-origin"},
                  {"Cross-Origin-Resource-Policy", "same-origin"}},
  };
}

Task<Result<void>> serve(std::unique_ptr<Context> context, http::Server server,
                         Result<detail::UniqueFd> /*published*/) {
  System& system = context->system;
  Task<Result<void>> serving = server.runUntil(detail::Node::of(system).stopping());
  if (stored::isAtRest(system)) co_return co_await serving;
  auto ended = co_await whenAny(std::move(serving), context->sampler.run(system));
  co_return std::get<0>(std::move(ended));
}

// It runs before the program's own tasks, which is why it may wait for files.
Task<Result<Task<Result<void>>>> open(System& system) {
  detail::Node& node = detail::Node::of(system);
  const AdminOptions& options = node.options().admin;
  const fs::path directory = directoryOf(node.options());
  PERDURE_TRY(std::unique_ptr<Context> context, makeContext(system, directory));
  const http::ServerOptions serverOptions = serverOptionsOf(options, *context);
  PERDURE_TRY(http::Server server,
              co_await http::Server::listen(system, serverOptions, routesOf(*context)));
  if (!server.loopbackOnly() && !isEncrypted(options) && !options.insecure) {
    co_return fail(
        ErrorCode::Invalid,
        fmt::format("other machines can reach {}, and its tokens would cross the network "
                    "unencrypted: use a loopback address, or set `tls` or `insecure`",
                    server.address()));
  }
  node.setAdminAddress(server.address());
  const std::string url = urlOf(options, server.address());
  // A program must start on a full disk too.
  Result<detail::UniqueFd> published = publishUrl(directory, url);
  if (!published) {
    system.log(LogLevel::Warning, "`perdure admin` will need --url: " + published.error().message);
  }
  system.log(LogLevel::Info,
             fmt::format("serving the console on {}; to sign in, run: perdure admin --at {} link",
                         url, directory.string()));
  co_return serve(std::move(context), std::move(server), std::move(published));
}

}  // namespace
}  // namespace perdure::admin

namespace perdure::detail {

Task<Result<Task<Result<void>>>> startAdmin(System& system) {
  Result<Task<Result<void>>> serving = co_await admin::open(system);
  if (serving) co_return std::move(serving);
  co_return fail(serving.error().code, "cannot serve the console: " + serving.error().message);
}

}  // namespace perdure::detail
