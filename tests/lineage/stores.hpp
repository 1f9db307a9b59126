// Real journals of both kinds, and the ways in which operators copy them.
#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "conformance/suite/cases.hpp"
#include "support/catch.hpp"
#include "support/journal_rig.hpp"
#include "support/postgres_server.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {

namespace fs = std::filesystem;
using detail::BlockingJournal;
using detail::Generation;
using detail::Sequence;
using detail::conformance::ada;
using detail::conformance::bob;
using detail::conformance::events;
using detail::conformance::numbered;
using detail::conformance::Strings;
using Spans = std::vector<detail::Provenance::Span>;

enum class StoreKind : std::uint8_t { Lmdb, Postgres };

inline auto storeKinds() {
#ifdef PERDURE_POSTGRES_BIN
  return Catch::Generators::values({StoreKind::Lmdb, StoreKind::Postgres});
#else
  return Catch::Generators::values({StoreKind::Lmdb});
#endif
}

inline bool mentions(std::string_view text, std::string_view words) {
  return text.find(words) != std::string_view::npos;
}

struct Stores : JournalRig {
  /// Runs a command line in the directory, in which `perdure` is the command under test.
  Process::Outcome tryShell(const std::string& line, const Strings& arguments = {}) const {
    Strings command{"/bin/sh", "-ec",
                    fmt::format("cd '{}'; perdure() {{ '{}' \"$@\"; }}; {}", directory.path(),
                                PERDURE_COMMAND, line),
                    "sh"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    return runProgram(std::move(command));
  }
  std::string shell(const std::string& line, const Strings& arguments = {}) const {
    Process::Outcome outcome = tryShell(line, arguments);
    CAPTURE(line, outcome.errors);
    REQUIRE(outcome.status == 0);
    return std::move(outcome.output);
  }

  std::string freshAddress([[maybe_unused]] StoreKind kind) {
#ifdef PERDURE_POSTGRES_BIN
    if (kind == StoreKind::Postgres) {
      return PostgresServer::shared().address(PostgresServer::shared().freshSchema());
    }
#endif
    return directory / fmt::format("store{}", ++stores);
  }
  /// Through an export.
  std::string copyOf(const std::string& address, StoreKind kind) {
    std::string copy = freshAddress(kind);
    shell(R"(perdure journal export "$1" - | perdure journal import "$2" -)", {address, copy});
    return copy;
  }
  nlohmann::json stats(const std::string& address) const {
    return nlohmann::json::parse(shell(R"(perdure journal stats "$1")", {address}));
  }
  static Spans spans(BlockingJournal& journal, Sequence sequence, const std::string& name) {
    return journal.get(journal->provenance(sequence, name)).ended;
  }

  TempDir directory;
  int stores = 0;
};

}  // namespace perdure::test
