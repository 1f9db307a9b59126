#include "perdure/system/metrics.hpp"

#include <fmt/format.h>

#include <string_view>

namespace perdure {

std::string toPrometheus(const Metrics& metrics) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value, std::string_view help) {
    text += fmt::format("# HELP perdure_{0} {1}\n# TYPE perdure_{0} {2}\nperdure_{0} {3}\n", name,
                        help, name.ends_with("_total") ? "counter" : "gauge", value);
  };
  const auto count = [&](std::string_view name, std::uint64_t value, std::string_view help) {
    add(name, std::to_string(value), help);
  };
  const auto time = [&](std::string_view name, Duration value, std::string_view help) {
    add(name, fmt::format("{}", std::chrono::duration<double>(value).count()), help);
  };
  count("commits_total", metrics.commits, "Commits to the journal.");
  count("committed_records_total", metrics.committedRecords, "Records in those commits.");
  time("commit_seconds_total", metrics.commitTime, "Time that those commits took.");
  count("store_bytes", metrics.storeBytes, "Space that the journal uses.");
  count("store_limit_bytes", metrics.storeLimitBytes, "Where ordinary writes stop; 0 if nowhere.");
  count("loaded_actors", metrics.loadedActors, "Actors in memory.");
  count("queued_messages", metrics.queuedMessages, "Messages in mailboxes.");
  count("handled_messages_total", metrics.handledMessages, "Messages handled.");
  count("dead_letters_total", metrics.deadLetters, "Messages that failed with nobody to tell.");
  count("restarts_total", metrics.restarts, "Restarts of actors.");
  count("failures_total", metrics.failures, "Actors that were given up on.");
  count("stalls_total", metrics.stalls, "Tasks that blocked their scheduler.");
  count("shed_messages_total", metrics.shedMessages, "Messages refused for overload.");
  count("memory_bytes", metrics.memoryBytes, "What is taken of the memory budget.");
  count("memory_limit_bytes", metrics.memoryLimitBytes, "The memory budget.");
  count("unsettled_deliveries", metrics.unsettledDeliveries, "Deliveries that await an answer.");
  time("oldest_unsettled_seconds", metrics.oldestUnsettled, "The age of the oldest of those.");
  count("held_deliveries", metrics.heldDeliveries, "Deliveries that wait for a decision.");
  count("unreadable_messages_total", metrics.unreadableMessages,
        "Attempts at stored messages that could not be decoded.");
  count("resends_total", metrics.resends, "Deliveries sent again.");
  count("duplicates_total", metrics.duplicates, "Deliveries received again and not handled.");
  count("recoveries_total", metrics.recoveries, "Recoveries of persistent actors.");
  time("recovery_seconds_total", metrics.recoveryTime, "Time that those recoveries took.");
  count("snapshots_total", metrics.snapshots, "Snapshots saved.");
  count("rebuilt_snapshots_total", metrics.rebuiltSnapshots,
        "Snapshots that were rebuilt because apply has changed.");
  count("stale_snapshots_total", metrics.staleSnapshots,
        "Loads of a snapshot that disagrees with apply and cannot be rebuilt.");
  count("connections", metrics.connections, "Open connections to peers.");
  count("changed_peers", metrics.changedPeers, "Peers whose changed store is not accepted.");
  count("partitions", metrics.partitions, "Partitions of a shared journal that this node serves.");
  count("readers", metrics.readers, "Registered readers, for which deletion waits.");
  count("reader_lag", metrics.readerLag, "The most events that one of those is behind.");
  time("oldest_unread_seconds", metrics.oldestUnread,
       "The age of the oldest event that one has still to read.");
  return text;
}

}  // namespace perdure
