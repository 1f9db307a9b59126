#pragma once

#include <string>

#include "conformance/suite/cases.hpp"
#include "perdure/runtime/sleep.hpp"
#include "support/journal_rig.hpp"
#include "support/postgres_server.hpp"

namespace perdure::test {

using namespace detail;
using namespace detail::conformance;
using namespace std::chrono_literals;

/// With its terminator, so that it matches nothing else that a session sends.
inline const std::string commitMessage("commit\0", 7);

inline constexpr const char* endSessions =
    "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'perdure'";

/// A schema of its own on the shared server.
struct InPostgres : JournalRig {
  /// Repeats `step` until it says that it is done.
  void repeatUntil(const std::function<bool()>& step) {
    const Duration deadline = loop.platform().monotonic() + Process::patience;
    while (!step()) {
      if (loop.platform().monotonic() > deadline) FAIL("it never happened; the log:\n" << log());
      loop.run(sleep(10ms));
    }
  }

  static LeaseView beat(BlockingJournal& node, Heartbeat heartbeat) {
    return node.get(node->leases()->heartbeat(std::move(heartbeat)));
  }
  /// Keeps what the node holds for so short a time that the next heartbeat of another can take it.
  static void letLeaseRunOut(BlockingJournal& node) {
    Heartbeat heartbeat = node.claim();
    heartbeat.lease = 1us;
    beat(node, heartbeat);
  }

  PostgresServer& server = PostgresServer::shared();
  std::string schema = server.freshSchema();
  std::string address = server.address(schema);
};

}  // namespace perdure::test
