#include "support/postgres_server.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <functional>
#include <iterator>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>

namespace perdure::test {

std::optional<std::pair<uid_t, gid_t>> serverUser() {
  if (::geteuid() != 0) return std::nullopt;
  const passwd* nobody = ::getpwnam("nobody");
  if (nobody == nullptr) throw std::runtime_error("there is no user `nobody` to run PostgreSQL as");
  return std::pair(nobody->pw_uid, nobody->pw_gid);
}

void giveToServer(const std::string& path) {
  const auto user = serverUser();
  if (user && ::chown(path.c_str(), user->first, user->second) != 0) {
    throw std::runtime_error("could not change the owner of " + path);
  }
}

void pollUntil(const std::string& what, const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + Process::patience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("gave up on " + what);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

std::uint16_t freePort() {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const int fd = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool bound = ::bind(fd, generic, size) == 0 && ::getsockname(fd, generic, &size) == 0;
  ::close(fd);
  if (!bound) throw std::runtime_error("could not find a free port");
  return ntohs(address.sin_port);
}

PostgresServer::PostgresServer(unsigned walSegmentMebibytes)
    : port_(freePort()), password_(fmt::format("secret{:08x}", std::random_device()())) {
  giveToServer(directory_.path());
  std::ofstream(directory_ / "password") << password_;
  giveToServer(directory_ / "password");
  run("initdb", {"--no-sync", "--username=perdure", "--auth=md5", "--locale=C", "--encoding=UTF8",
                 fmt::format("--wal-segsize={}", walSegmentMebibytes),
                 "--pwfile=" + directory_ / "password", directory_ / "data"});
  std::ofstream(directory_ / "data/postgresql.conf", std::ios::app)
      << "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nshared_buffers = 32MB\n"
         "dynamic_shared_memory_type = mmap\n";
  start();
}

PostgresServer::PostgresServer(StandbyOf of) : port_(freePort()), password_(of.primary.password_) {
  giveToServer(directory_.path());
  run("pg_basebackup", {"--no-sync", "--checkpoint=fast", "--write-recovery-conf", "--no-manifest",
                        "--host=127.0.0.1", fmt::format("--port={}", of.primary.port_),
                        "--username=perdure", "--pgdata=" + directory_ / "data"});
  start();
  of.primary.set("synchronous_standby_names", "*");
  of.primary.awaitSql("select sync_state from pg_stat_replication", "sync");
}

PostgresServer::~PostgresServer() {
  try {
    if (postmaster_) crash();
  } catch (const std::exception&) {  // ~Process kills it
  }
}

PostgresServer& PostgresServer::shared() {
  static PostgresServer server;
  return server;
}

std::unique_ptr<Process> PostgresServer::spawn(std::string_view program,
                                               std::vector<std::string> arguments,
                                               std::string logFile) const {
  arguments.insert(arguments.begin(), fmt::format("{}/{}", PERDURE_POSTGRES_BIN, program));
  return std::make_unique<Process>(
      std::move(arguments),
      Process::Options{{"PGPASSWORD=" + password_, "HOME=" + directory_.path(), "LC_ALL=C"},
                       serverUser(),
                       std::move(logFile)});
}

void PostgresServer::run(std::string_view program, std::vector<std::string> arguments) const {
  const Process::Outcome outcome = spawn(program, std::move(arguments))->wait();
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("{} gave {}: {}", program, outcome.status, outcome.errors));
  }
}

void PostgresServer::start() {
  const std::string log = directory_ / "log";
  postmaster_ = spawn("postgres", {"-D", directory_ / "data", "-p", std::to_string(port_)}, log);
  pollUntil("the start of PostgreSQL", [&] {
    if (postmaster_->running()) return trySql("select").status == 0;
    std::ifstream file(log);
    throw std::runtime_error("PostgreSQL ended: " +
                             std::string(std::istreambuf_iterator(file), {}));
  });
}

void PostgresServer::crash() {
  postmaster_->signal(SIGQUIT);
  std::exchange(postmaster_, nullptr)->wait();
}

void PostgresServer::crashBackend() const {
  const std::string checkpointer =
      "select pid from pg_stat_activity where backend_type = 'checkpointer'";
  const std::string before = sql(checkpointer);
  trySql(R"(do $$ begin
              execute format('copy (select) to program %L', 'kill -9 ' || pg_backend_pid());
            end $$)");
  pollUntil("the recovery of PostgreSQL", [&] {
    const Process::Outcome after = trySql(checkpointer);
    return after.status == 0 && after.output != before + "\n";
  });
}

void PostgresServer::switchOverTo(const PostgresServer& standby) const {
  set("default_transaction_read_only", "on");
  awaitSql("select count(*) from pg_stat_activity where backend_xid is not null", "0");
  standby.promote();
}

void PostgresServer::promote() const {
  sql("select pg_promote(false)");
  awaitSql("select pg_is_in_recovery()", "f");
}

std::string PostgresServer::address(std::string_view schema,
                                    const std::vector<std::uint16_t>& ports) const {
  return fmt::format(
      "postgresql://perdure:{}@127.0.0.1:{}/postgres?sslmode=disable&gssencmode=disable&schema={}",
      password_, fmt::join(ports.empty() ? std::vector{port_} : ports, ",127.0.0.1:"), schema);
}

Process::Outcome PostgresServer::trySql(const std::string& statement) const {
  return spawn("psql", {"-XAtq", "--host=127.0.0.1", fmt::format("--port={}", port_),
                        "--username=perdure", "--dbname=postgres", "--command=" + statement})
      ->wait();
}

std::string PostgresServer::sql(const std::string& statement) const {
  Process::Outcome outcome = trySql(statement);
  if (outcome.status != 0) throw std::runtime_error(statement + ": " + outcome.errors);
  if (outcome.output.ends_with('\n')) outcome.output.pop_back();
  return std::move(outcome.output);
}

void PostgresServer::awaitSql(const std::string& query, std::string_view expected) const {
  pollUntil(query, [&] { return sql(query) == expected; });
}

void PostgresServer::set(const std::string& name, const std::string& value) const {
  sql(fmt::format("alter system set {} = '{}'", name, value));
  sql("select pg_reload_conf()");
  awaitSql("show " + name, value);
}

}  // namespace perdure::test
