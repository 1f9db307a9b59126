// Which fields of the admin API's records the tables of `perdure admin` show.
#pragma once

#include <array>

#include "cli/admin/table.hpp"

namespace perdure::cli::columns {

inline constexpr auto stuck = std::to_array<Column>({
    {"SINCE", "/stuck/since", Form::Relative},
    {"ITEM", "/stuck/item", Form::Name},
    {"TROUBLE", "/stuck/trouble", Form::Word},
    {"WHAT", "/stuck/what"},
    {"TO", "/stuck/destination", Form::Name},
    {"ATTEMPTS", "/stuck/attempts"},
    {"NEXT", "/stuck/nextTry", Form::Relative},
    {"WAITING", "/stuck/count"},
    {"ACTIONS", "/verbs", Form::Word},
    {"REASON", "/stuck/reason"},
});
inline constexpr auto found = std::to_array<Column>({{"ITEM", "", Form::Name}});

inline constexpr auto workflows = std::to_array<Column>({
    {"KIND", "/kind"},
    {"RUNNING", "/Running"},
    {"WAITING", "/Waiting"},
    {"PAUSED", "/Paused"},
    {"COMPLETED", "/Completed"},
    {"FAILED", "/Failed"},
    {"CANCELLED", "/Cancelled"},
});
inline constexpr auto runs = std::to_array<Column>({
    {"RUN", "", Form::Name},
    {"STATE", "/state", Form::Word},
    {"SINCE", "/since", Form::Relative},
    {"REASON", "/reason"},
});
inline constexpr auto run = std::to_array<Column>({
    {"state", "/state", Form::Word},
    {"reason", "/reason"},
    {"warning", "/warning"},
    {"started", "/started"},
    {"ended", "/ended"},
    {"input", "/input", Form::Value},
    {"result", "/result", Form::Value},
    {"signals", "/signalTypes", Form::Value},
    {"pending signals", "/pendingSignals"},
    {"parents", "/parents"},
    {"forked from", "/forkedFrom"},
    {"steps", "/stepCount"},
});
inline constexpr auto steps = std::to_array<Column>({
    {"STEP", "/number"},
    {"BRANCH", "/branch"},
    {"KIND", "/kind", Form::Word},
    {"NAME", "/name"},
    {"TARGET", "/target"},
    {"STATE", "/state", Form::Word},
    {"BEGAN", "/began", Form::Relative},
    {"DUE", "/due", Form::Relative},
    {"ATTEMPTS", "/attempts"},
    {"VALUE", "/value", Form::Value},
    {"ERROR", "/error/message"},
    {"LAST FAILURE", "/failures/-/message"},
});
inline constexpr auto schedules = std::to_array<Column>({
    {"NAME", "/status/name"},
    {"TIMING", "/timing"},
    {"TO", "/status/destination"},
    {"PAUSED", "/status/paused"},
    {"NEXT", "/status/next", Form::Relative},
    {"LAST", "/status/lastFiring", Form::Relative},
    {"FIRINGS", "/status/firings"},
    {"REJECTED", "/status/lastRejection"},
});

inline constexpr auto kinds = std::to_array<Column>({
    {"NAME", "/name"},
    {"SPAWNED", "/spawned"},
    {"HOSTED", "/hosted"},
    {"STATE", "/stateType"},
});
inline constexpr auto actors = std::to_array<Column>({
    {"ACTOR", "", Form::Name},
    {"LAST EVENT", "/lastEvent"},
    {"DELETED UP TO", "/deletedUpTo"},
    {"PENDING", "/pending"},
});
inline constexpr auto actor = std::to_array<Column>({
    {"phase", "/phase", Form::Word},
    {"reason", "/reason"},
    {"node", "/node"},
    {"restarts", "/restarts"},
    {"mailbox", "/queuedMessages"},
    {"last event", "/lastEvent"},
    {"deleted up to", "/deletedUpTo"},
    {"snapshots", "/snapshots"},
    {"state", "/state", Form::Value},
    {"state at event", "/stateAt"},
    {"deliveries", "/deliveryCount"},
    {"timers", "/timerCount"},
});
inline constexpr auto events = std::to_array<Column>({
    {"NUMBER", "/number"},
    {"TIME", "/time"},
    {"TAGS", "/tags"},
    {"EVENT", "/event", Form::Value},
});
inline constexpr auto deliveries = std::to_array<Column>({
    {"DELIVERY", "/id"},
    {"TO", "/destination", Form::Name},
    {"STATE", "/state", Form::Word},
    {"SINCE", "/since", Form::Relative},
    {"ATTEMPTS", "/attempts"},
    {"NEXT", "/nextTry", Form::Relative},
    {"MESSAGE", "/message", Form::Value},
    {"REASON", "/reason"},
});
inline constexpr auto delivery = std::to_array<Column>({
    {"from", "/sender", Form::Name},
    {"to", "/delivery/destination", Form::Name},
    {"message", "/delivery/message", Form::Value},
    {"since", "/delivery/since"},
    {"state", "/delivery/state", Form::Word},
    {"reason", "/delivery/reason"},
    {"attempts", "/delivery/attempts"},
    {"next try", "/delivery/nextTry", Form::Relative},
    {"receipt", "/arrival", Form::Word},
    {"its reason", "/reason"},
    {"actions", "/verbs", Form::Word},
});
inline constexpr auto timers = std::to_array<Column>({
    {"TIMER", "/key"},
    {"DUE", "/due", Form::Relative},
    {"ATTEMPTS", "/attempts"},
    {"NEXT", "/nextTry", Form::Relative},
    {"MESSAGE", "/message", Form::Value},
    {"REASON", "/reason"},
});

inline constexpr auto queues = std::to_array<Column>({
    {"BROKER", "/broker"},
    {"QUEUE", "/name"},
    {"READY", "/ready"},
    {"BLOCKED", "/blocked"},
    {"DELAYED", "/delayed"},
    {"IN FLIGHT", "/inFlight"},
    {"DEAD", "/dead"},
    {"SIZE", "/bytes", Form::Bytes},
    {"RECEIVERS", "/waitingReceivers"},
    {"PROBLEM", "/problem"},
});
inline constexpr auto deadLetters = std::to_array<Column>({
    {"MESSAGE", "/id"},
    {"SENT", "/sentAt", Form::Relative},
    {"ATTEMPTS", "/attempts"},
    {"KEY", "/key"},
    {"BODY", "/body"},
});
inline constexpr auto projections = std::to_array<Column>({
    {"NAME", "/name"},
    {"TAG", "/tag"},
    {"PHASE", "/live/phase", Form::Word},
    {"POSITION", "/live/position"},
    {"LAG", "/live/lag"},
    {"OLDEST UNREAD", "/live/oldestUnread", Form::Relative},
    {"SKIPPED", "/live/skipped"},
    {"REBUILD", "/rebuild/phase", Form::Word},
    {"ITS LAG", "/rebuild/lag"},
    {"HELD UP AT", "/live/problem/position"},
    {"REASON", "/live/problem/reason"},
});

inline constexpr auto overview = std::to_array<Column>({
    {"health", "/health", Form::Word},
    {"messages a second", "/latest/messageRate"},
    {"records a second", "/latest/recordRate"},
    {"commit latency, ms", "/latest/commitMilliseconds"},
    {"memory", "/memoryBytes", Form::Bytes},
    {"memory budget", "/memoryLimitBytes", Form::Bytes},
    {"store", "/store/place"},
    {"store's size", "/store/bytes", Form::Bytes},
    {"store's limit", "/store/limitBytes", Form::Bytes},
    {"generation", "/store/generation"},
});
inline constexpr auto nodes = std::to_array<Column>({
    {"NODE", "/name"},
    {"ADDRESS", "/address"},
    {"STARTED", "/started", Form::Relative},
    {"PARTITIONS", "/partitionCount"},
    {"LOADED", "/metrics/loadedActors"},
    {"QUEUED", "/metrics/queuedMessages"},
    {"UNSETTLED", "/metrics/unsettledDeliveries"},
    {"PROBLEM", "/problem"},
});
inline constexpr auto peers = std::to_array<Column>({
    {"PEER", "/name"},
    {"OF", "/node"},
    {"ADDRESS", "/address"},
    {"CONNECTED", "/connected"},
    {"STORE CHANGED", "/storeChanged"},
    {"REASON", "/reason"},
});
inline constexpr auto audit = std::to_array<Column>({
    {"TIME", "/time"},
    {"NODE", "/node"},
    {"CLIENT", "/client"},
    {"ACTION", "/verb", Form::Word},
    {"FIRST ITEM", "/items/0", Form::Name},
    {"CHOSEN", "/chosen"},
    {"DONE", "/done"},
    {"FAILED", "/failed"},
    {"ENDED", "/ended", Form::Relative},
    {"DETAIL", "/detail"},
    {"NOTE", "/note"},
});
inline constexpr auto failures = std::to_array<Column>({
    {"FAILED", "/item", Form::Name},
    {"REASON", "/reason"},
});

}  // namespace perdure::cli::columns
