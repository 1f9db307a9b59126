#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "support/postgres_server.hpp"

namespace perdure::test {

/// PgBouncer in front of a test's server, on loopback and a free port. It exists only where
/// PERDURE_PGBOUNCER is defined. Failures throw.
class PgBouncer {
 public:
  enum class Tls : std::uint8_t { Off, On };

  /// `settings` are further lines of its configuration, such as "pool_mode = session".
  PgBouncer(const PostgresServer& server, std::string_view settings, Tls tls = Tls::Off);

  std::string address(std::string_view schema) const;
  std::string log() const;
  /// Kills it, and starts it again on the same port.
  void restart();

 private:
  const PostgresServer& server_;
  Tls tls_;
  TempDir directory_;
  std::uint16_t port_ = freePort();
  std::unique_ptr<Process> process_;
};

}  // namespace perdure::test
