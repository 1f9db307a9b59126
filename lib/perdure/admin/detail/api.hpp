// The requests and answers of the admin API, which docs/admin-api.md lists. lib/console has the
// same as TypeScript.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perdure/admin/detail/role.hpp"
#include "perdure/projection/status.hpp"
#include "perdure/queue/messages.hpp"
#include "perdure/schedule/definition.hpp"
#include "perdure/system/detail/inspection/views.hpp"
#include "perdure/workflow/run_status.hpp"

namespace perdure::admin {

using namespace detail::inspection;

/// A part of a list. To get the next part, pass `next` as `after`. It is empty at the end.
template <class T>
struct Page {
  std::vector<T> items{};
  std::string next{};
  PERDURE_RECORD("perdure.admin.page", items, next);
};

struct Session {
  Role role = Role::Reader;
  /// No program runs: it is `perdure console` that shows the store.
  bool atRest = false;
  /// The node's name, or else the program's.
  std::string name{};
  std::string version{};
  Timestamp time{};
  PERDURE_RECORD("perdure.admin.session", role, atRest, name, version, time);
};

// The overview.

enum class Health : std::uint8_t { Good, Warning, Critical };

/// One thing that an operator should look at, and what to do about it.
struct Finding {
  Health health = Health::Warning;
  std::string problem{}, advice{};
  /// If it is about stuck work.
  std::optional<Subject> subject{};
  PERDURE_RECORD("perdure.admin.finding", health, problem, advice, subject);
};

/// All nodes together, over the time since the sample before. Rates are for each second.
struct Sample {
  Timestamp time{};
  double messageRate = 0, recordRate = 0, commitRate = 0, shedRate = 0, restartRate = 0;
  /// The mean. Empty if there was no commit.
  std::optional<double> commitMilliseconds{};
  std::uint64_t memoryBytes = 0, storeBytes = 0;
  std::uint64_t loadedActors = 0, queuedMessages = 0, unsettledDeliveries = 0;
  PERDURE_RECORD("perdure.admin.sample", time, messageRate, recordRate, commitRate, shedRate,
                 restartRate, commitMilliseconds, memoryBytes, storeBytes, loadedActors,
                 queuedMessages, unsettledDeliveries);
};

struct StoreView {
  /// Its directory, or "PostgreSQL". Empty if the system has no journal.
  std::string place{};
  /// In hexadecimal.
  std::string id{};
  std::uint64_t generation = 0;
  /// The limit is 0 if there is none.
  std::uint64_t bytes = 0, limitBytes = 0;
  PERDURE_RECORD("perdure.admin.store", place, id, generation, bytes, limitBytes);
};

struct Overview {
  Timestamp time{};
  /// The worst of the findings.
  Health health = Health::Good;
  std::vector<Finding> findings{};
  std::vector<StuckCount> stuck{};
  /// Empty for a store at rest, and in the first seconds.
  std::optional<Sample> latest{};
  std::uint64_t memoryBytes = 0, memoryLimitBytes = 0;
  StoreView store{};
  /// It has no nodes for a store at rest.
  ClusterView cluster{};
  PERDURE_RECORD("perdure.admin.overview", time, health, findings, stuck, latest, memoryBytes,
                 memoryLimitBytes, store, cluster);
};

// Actions.

enum class Verb : std::uint8_t {
  Retry,
  Abandon,
  Resend,
  Compensate,
  Accept,
  Restart,
  Snapshot,
  Purge,
  Signal,
  Cancel,
  Kill,
  Resume,
  Fork,
  Pause,
  Trigger,
  Requeue,
  Discard,
  Skip,
  Rebuild,
  CancelRebuild,
  Backup,
};

/// Chooses the items of an action: those of `subject` that are stuck, unless `state` or `prefix` is
/// set.
struct Filter {
  Subject subject = Subject::Delivery;
  /// These two are as in StuckQuery.
  std::string kind{}, contains{};
  /// The runs in this state.
  std::optional<RunState> state{};
  /// The stored entities of `kind` whose ids start with this.
  std::optional<std::string> prefix{};
  /// Only what has been stuck, or in that state, since no later than this.
  std::optional<Timestamp> until{};
  PERDURE_RECORD("perdure.admin.filter", subject, kind, contains, state, prefix, until);
};

struct Action {
  /// Required.
  std::optional<Verb> verb{};
  /// Give either of these two.
  std::vector<Item> items{};
  std::optional<Filter> filter{};
  /// For Signal: its stored name, and its fields as the text of a JSON object.
  std::string signal{}, body{};
  /// For Fork: the new run's id, and the name or the number of the first step that is not copied.
  std::string newId{}, step{};
  /// Why, for the record.
  std::string note{};
  /// Only tell what it would do.
  bool dryRun = false;
  /// The `selection` of a dry run of the same action, so that the action touches just what that has
  /// shown. The node that gave it keeps it for ten minutes.
  std::string selection{};
  PERDURE_RECORD("perdure.admin.action", verb, items, filter, signal, body, newId, step, note,
                 dryRun, selection);
};

struct Failure {
  Item item{};
  ErrorCode code = ErrorCode::Invalid;
  std::string reason{};
  PERDURE_RECORD("perdure.admin.failure", item, code, reason);
};

struct Outcome {
  /// What the action does to each item, in a sentence or two.
  std::string consequence{};
  /// It cannot be undone, so ask first.
  bool destructive = false;
  /// How many items it has chosen, and the first 20 of them.
  std::uint64_t chosen = 0;
  std::vector<Item> examples{};
  /// Of a dry run.
  std::string selection{};
  std::uint64_t done = 0, failed = 0;
  /// The first 20.
  std::vector<Failure> failures{};
  /// What a backup has made.
  std::string path{};
  PERDURE_RECORD("perdure.admin.outcome", consequence, destructive, chosen, examples, selection,
                 done, failed, failures, path);
};

/// An action, as the audit log stores it.
struct AuditEntry {
  /// Its time in microseconds, raised if need be so that no two of a node are equal.
  std::uint64_t number = 0;
  Timestamp time{};
  /// The node that took it, and the client's address.
  std::string node{}, client{};
  Verb verb = Verb::Retry;
  /// The first 20 of `chosen`.
  std::vector<Item> items{};
  std::uint64_t chosen = 0;
  std::optional<Filter> filter{};
  /// Such as the signal's name, the fork's id or the backup's path.
  std::string detail{};
  std::string note{};
  /// Empty while it is under way, and for good if the process ended meanwhile.
  std::optional<Timestamp> ended{};
  std::uint64_t done = 0, failed = 0;
  std::vector<Failure> failures{};
  PERDURE_RECORD("perdure.admin.auditEntry", number, time, node, client, verb, items, chosen,
                 filter, detail, note, ended, done, failed, failures);
};

// Lists.

struct StuckRow {
  Stuck stuck{};
  /// What can be done about it, the likeliest first.
  std::vector<Verb> verbs{};
  PERDURE_RECORD("perdure.admin.stuckRow", stuck, verbs);
};

struct StuckList {
  std::vector<StuckRow> items{};
  std::string next{};
  std::vector<StuckCount> counts{};
  std::vector<std::string> gaps{};
  PERDURE_RECORD("perdure.admin.stuckList", items, next, counts, gaps);
};

struct RunCount {
  RunState state = RunState::Running;
  std::uint64_t count = 0;
  /// There are more, which were not counted.
  bool more = false;
  PERDURE_RECORD("perdure.admin.runCount", state, count, more);
};

struct WorkflowView {
  std::string kind{};
  /// One for each state.
  std::vector<RunCount> counts{};
  PERDURE_RECORD("perdure.admin.workflow", kind, counts);
};

struct ScheduleRow {
  ScheduleStatus status{};
  /// `status.timing` in words.
  std::string timing{};
  PERDURE_RECORD("perdure.admin.scheduleRow", status, timing);
};

/// An actor as the journal knows it, without its records.
struct ActorRow {
  std::string kind{}, id{};
  std::uint64_t lastEvent = 0, deletedUpTo = 0;
  /// It has unsettled deliveries or timers.
  bool pending = false;
  PERDURE_RECORD("perdure.admin.actorRow", kind, id, lastEvent, deletedUpTo, pending);
};

struct EventView {
  std::uint64_t number = 0;
  Timestamp time{};
  std::vector<std::string> tags{};
  AnyValue event{};
  PERDURE_RECORD("perdure.admin.event", number, time, tags, event);
};

/// What the destination of a delivery has stored about it.
enum class Arrival : std::uint8_t {
  /// No receipt: it has not been handled, or both ends have forgotten it.
  None,
  Handled,
  Rejected,
  PartlyDone,
  /// The destination is a peer's, is not persistent, or cannot be read.
  Unknown,
};

/// A delivery at both of its ends.
struct DeliveryTrace {
  Place sender{};
  DeliveryView delivery{};
  Arrival arrival = Arrival::Unknown;
  /// The reason of a rejection, or why it is unknown.
  std::string reason{};
  std::vector<Verb> verbs{};
  PERDURE_RECORD("perdure.admin.deliveryTrace", sender, delivery, arrival, reason, verbs);
};

struct BrokerView {
  std::string name{};
  queue::Stats stats{};
  /// Why it did not answer.
  std::string problem{};
  PERDURE_RECORD("perdure.admin.broker", name, stats, problem);
};

}  // namespace perdure::admin
