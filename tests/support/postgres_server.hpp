#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {

/// A PostgreSQL server of the test's own, on loopback and a free port. Run as root, it runs as
/// `nobody`. Start it from the main thread, with which it ends. Failures throw.
class PostgresServer {
 public:
  struct StandbyOf {
    PostgresServer& primary;
  };

  /// Small WAL segments make it quicker to create; PostgreSQL's own default is 16.
  explicit PostgresServer(unsigned walSegmentMebibytes = 1);
  /// Returns once the primary waits for this standby at each commit.
  explicit PostgresServer(StandbyOf of);
  ~PostgresServer();

  /// One server for all of a program's tests, started when it is first needed.
  static PostgresServer& shared();

  std::uint16_t port() const { return port_; }
  const std::string& password() const { return password_; }
  /// As the superuser, through the given loopback ports or else this server's own.
  std::string address(std::string_view schema, const std::vector<std::uint16_t>& ports = {}) const;
  /// The name of a schema that no earlier call gave.
  std::string freshSchema() { return "test" + std::to_string(++schemas_); }

  /// What psql prints for `statement`: bare rows, without the last newline.
  std::string sql(const std::string& statement) const;
  /// Repeats `query` until it gives `expected`.
  void awaitSql(const std::string& query, std::string_view expected) const;
  /// Changes a setting for the whole server, and waits until new sessions have it.
  void set(const std::string& name, const std::string& value) const;

  /// Ends every process at once, with no checkpoint and no goodbye to a standby.
  void crash();
  /// Kills one session's process. The postmaster lives on, ends the others and recovers.
  void crashBackend() const;
  void start();
  /// A planned change of the primary: this server stays up with its sessions, but read-only.
  void switchOverTo(const PostgresServer& standby) const;
  void promote() const;

 private:
  std::unique_ptr<Process> spawn(std::string_view program, std::vector<std::string> arguments,
                                 std::string logFile = {}) const;
  Process::Outcome trySql(const std::string& statement) const;
  void run(std::string_view program, std::vector<std::string> arguments) const;

  TempDir directory_;
  std::uint16_t port_;
  std::string password_;
  std::unique_ptr<Process> postmaster_;
  int schemas_ = 0;
};

/// A loopback port on which nothing listens.
std::uint16_t freePort();
/// Whom to run a server as, if the test runs as root, which servers refuse.
std::optional<std::pair<uid_t, gid_t>> serverUser();
void giveToServer(const std::string& path);
/// Throws, naming `what`, if it does not come to hold within `Process::patience`.
void pollUntil(const std::string& what, const std::function<bool()>& holds);

}  // namespace perdure::test
