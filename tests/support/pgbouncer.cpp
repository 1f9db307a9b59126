#include "support/pgbouncer.hpp"

#ifdef PERDURE_PGBOUNCER
#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

namespace perdure::test {

PgBouncer::PgBouncer(const PostgresServer& server, std::string_view settings, Tls tls)
    : server_(server), tls_(tls) {
  std::ofstream(directory_ / "users") << fmt::format("\"perdure\" \"{}\"\n", server.password());
  std::ofstream configuration(directory_ / "pgbouncer.ini");
  configuration << fmt::format(
      "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
      "listen_port = {}\nunix_socket_dir =\nauth_type = md5\nauth_file = {}\n{}\n",
      server.port(), port_, directory_ / "users", settings);
  if (tls == Tls::On) {
    const Process::Outcome made =
        runProgram({"/usr/bin/env", "openssl", "req", "-x509", "-nodes", "-newkey", "ec",
                    "-pkeyopt", "ec_paramgen_curve:prime256v1", "-subj", "/CN=pool", "-keyout",
                    directory_ / "key", "-out", directory_ / "certificate"});
    if (made.status != 0) throw std::runtime_error("openssl: " + made.errors);
    configuration << fmt::format(
        "client_tls_sslmode = require\nclient_tls_key_file = {}\nclient_tls_cert_file = {}\n",
        directory_ / "key", directory_ / "certificate");
  }
  configuration.close();
  giveToServer(directory_.path());
  for (const auto& file : std::filesystem::directory_iterator(directory_.path())) {
    giveToServer(file.path());
  }
  restart();
}

std::string PgBouncer::address(std::string_view schema) const {
  return server_.address(schema, {port_}) + (tls_ == Tls::On ? "&sslmode=require" : "");
}

std::string PgBouncer::log() const {
  std::ifstream file(directory_ / "log");
  return {std::istreambuf_iterator(file), {}};
}

void PgBouncer::restart() {
  process_.reset();
  std::filesystem::remove(directory_ / "log");
  process_ = std::make_unique<Process>(
      std::vector<std::string>{PERDURE_PGBOUNCER, directory_ / "pgbouncer.ini"},
      Process::Options{{}, serverUser(), directory_ / "log"});
  pollUntil("the start of PgBouncer", [&] {
    if (!process_->running()) throw std::runtime_error("PgBouncer ended: " + log());
    return log().find("process up") != std::string::npos;
  });
}

}  // namespace perdure::test
#endif
