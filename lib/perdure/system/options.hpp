#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include "perdure/actor/dead_letter.hpp"
#include "perdure/actor/limits.hpp"
#include "perdure/core/log.hpp"
#include "perdure/journal/journal_access.hpp"
#include "perdure/remote/network_options.hpp"
#include "perdure/runtime/io_backend.hpp"
#include "perdure/system/admin_options.hpp"
#include "perdure/system/cluster_options.hpp"

#pragma GCC visibility push(default)

namespace perdure {

// Every member has an initializer, so that designated ones draw no warning. Append only.
struct Options {
  /// A directory, which is created if need be, or a postgresql:// URI. Empty: no persistent actors.
  std::string journal{};
  /// "host:port" or "unix:PATH", to accept peers. Port 0 picks a free one.
  std::string listen{};
  /// Names to addresses. Stored references hold the peer's name, not its address.
  std::map<std::string, std::string> peers{};
  /// Schedulers. Actors are spread over them by name.
  unsigned threads = 1;
  /// The name by which peers know this system: letters, digits, '-', '_' and '.'. May be empty.
  std::string name{};
  NetworkOptions network{};
  ClusterOptions cluster{};

  Limits limits{};
  /// Where ordinary writes to a directory stop. It may change from one start to the next.
  std::uint64_t maxJournalBytes = std::uint64_t{16} << 30;
  /// For `run` and for the destructor of System.
  Duration shutdownGrace = std::chrono::seconds(10);
  IoBackend io = IoBackend::Automatic;

  /// Empty: standard error.
  LogSink log{};
  LogLevel logLevel = LogLevel::Info;
  /// Empty: a warning in the log.
  DeadLetterHook onDeadLetter{};

  /// Who may open the files of a journal in a directory.
  JournalAccess journalAccess = JournalAccess::Private;
  /// The console and the admin API, which are off by default.
  AdminOptions admin{};
};

}  // namespace perdure

#pragma GCC visibility pop
