// What an operator sees of the actors and nodes of a system. These records cross between the nodes
// of a cluster, and the admin API gives them as JSON. They are never stored, but for `Item`.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/any_value.hpp"
#include "perdure/core/record.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail::inspection {

/// A value that is encoded in more bytes than this is shown as an `Omitted`.
inline constexpr std::size_t maxShownSize = std::size_t{256} << 10;
/// The same for each value in a list.
inline constexpr std::size_t maxListedSize = std::size_t{16} << 10;

/// Stands in for a value that is too large or cannot be read.
struct Omitted {
  std::string type{};
  std::uint64_t bytes = 0;
  std::string why{};
  PERDURE_RECORD("perdure.omitted", type, bytes, why);
};

/// The value, or an `Omitted` if it has more than `limit` bytes.
AnyValue shown(const Schema& type, std::string_view bytes, std::size_t limit);

/// An actor's address. The kind is empty for a spawned actor, and the peer for one of this system.
struct Place {
  std::string peer{}, kind{}, id{};
  bool operator==(const Place&) const = default;
  PERDURE_RECORD("perdure.admin.place", peer, kind, id);
};

/// What an Item names, and what its fields then hold.
enum class Subject : std::uint8_t {
  /// The sender's kind and id; `part` is the delivery's id.
  Delivery,
  /// The actor's kind and id; `part` is the timer's key.
  Timer,
  Actor,
  Run,
  /// `id` is its name, as for the next.
  Schedule,
  Projection,
  /// `kind` is the broker's name and `id` the queue's. `part` is a message's id, or empty for all.
  DeadLetter,
  /// `id` is its name.
  Peer,
  /// Nothing.
  Store,
};

/// One thing that an operator can act on.
struct Item {
  Subject subject = Subject::Store;
  std::string kind{}, id{}, part{};
  auto operator<=>(const Item&) const = default;
  PERDURE_RECORD("perdure.admin.item", subject, kind, id, part);
};

/// Why something is stuck.
enum class Trouble : std::uint8_t {
  /// It has failed, and is tried again by itself.
  Retrying,
  /// A delivery that is old and has had no answer, or a timer that is long overdue.
  Overdue,
  /// These three are the Holds of a delivery. A timer can be partly done too.
  PartlyDone,
  PartlyCompensated,
  Restored,
  /// An actor that was given up on.
  Failed,
  /// A run.
  Paused,
  /// A projection.
  Stopped,
  /// The dead letters of one queue.
  Dead,
  /// A peer.
  StoreChanged,
};

struct Stuck {
  Item item{};
  Trouble trouble = Trouble::Retrying;
  /// When the work was first due. It does not change from one attempt to the next.
  Timestamp since{};
  std::string reason{};
  /// Since the actor last started, for a delivery and a timer.
  std::uint64_t attempts = 0;
  /// Empty if nothing tries it again by itself.
  std::optional<Timestamp> nextTry{};
  /// The stored name of the message or the event, or the name of the step.
  std::string what{};
  /// Of a delivery.
  std::optional<Place> destination{};
  /// The deliveries that wait behind this one, or the number of dead letters.
  std::uint64_t count = 0;
  /// The node that has it. Empty if the system has no name.
  std::string node{};
  PERDURE_RECORD("perdure.admin.stuck", item, trouble, since, reason, attempts, nextTry, what,
                 destination, count, node);
};

/// Stuck work is sorted by this, so the oldest comes first.
struct StuckPosition {
  Timestamp since{};
  Item item{};
  auto operator<=>(const StuckPosition&) const = default;
  PERDURE_RECORD("perdure.admin.stuckPosition", since, item);
};

inline StuckPosition positionOf(const Stuck& stuck) { return {stuck.since, stuck.item}; }

struct StuckQuery {
  std::optional<Subject> subject{};
  /// Of the item. Empty is any.
  std::string kind{};
  /// Text in its id, its part, its destination, `what` or its reason. Empty is any.
  std::string contains{};
  std::optional<StuckPosition> after{};
  std::uint32_t limit = 100;
  PERDURE_RECORD("perdure.admin.stuckQuery", subject, kind, contains, after, limit);

  /// By all but `after` and `limit`.
  bool selects(const Stuck& stuck) const;
};

/// How much of one subject is stuck, whatever the query.
struct StuckCount {
  Subject subject = Subject::Delivery;
  std::uint64_t count = 0;
  /// There are more, which were not counted.
  bool more = false;
  Timestamp oldest{};
  PERDURE_RECORD("perdure.admin.stuckCount", subject, count, more, oldest);
};

struct StuckPage {
  /// The first `limit` that the query selects, in order.
  std::vector<Stuck> items{};
  /// One for each subject that has any.
  std::vector<StuckCount> counts{};
  /// Why something may be missing, such as a node that did not answer, or senders that still load.
  std::vector<std::string> gaps{};
  PERDURE_RECORD("perdure.admin.stuckPage", items, counts, gaps);

  /// Adds `other`, and keeps the first `limit` items.
  void merge(StuckPage other, std::size_t limit);
};

enum class DeliveryState : std::uint8_t {
  /// Behind an earlier one to the same destination.
  Waiting,
  Sent,
  /// Its sender's `onRejected` has still to take effect.
  Rejected,
  PartlyDone,
  PartlyCompensated,
  Restored,
};

struct DeliveryView {
  std::string id{};
  Place destination{};
  DeliveryState state = DeliveryState::Waiting;
  Timestamp since{};
  std::uint64_t attempts = 0;
  std::optional<Timestamp> nextTry{};
  std::string reason{};
  AnyValue message{};
  PERDURE_RECORD("perdure.admin.delivery", id, destination, state, since, attempts, nextTry, reason,
                 message);
};

struct TimerView {
  std::string key{};
  Timestamp due{};
  /// Those that failed, and why the last did.
  std::uint64_t attempts = 0;
  std::optional<Timestamp> nextTry{};
  std::string reason{};
  AnyValue message{};
  PERDURE_RECORD("perdure.admin.timer", key, due, attempts, nextTry, reason, message);
};

enum class ActorPhase : std::uint8_t { Stored, Loading, Running, Restarting, Stopping, Failed };

/// How many deliveries, and how many timers, an ActorView lists.
inline constexpr std::size_t maxListedParts = 100;

struct ActorView {
  std::string kind{}, id{};
  /// Stored if it is not in memory.
  ActorPhase phase = ActorPhase::Stored;
  std::string node{};
  bool persistent = true;
  /// Why it restarts or has failed.
  std::string reason{};
  std::uint64_t restarts = 0;
  std::uint64_t queuedMessages = 0;

  std::uint64_t lastEvent = 0;
  /// Events up to this number are deleted or purged.
  std::uint64_t deletedUpTo = 0;
  /// The event numbers of its snapshots, newest first.
  std::vector<std::uint64_t> snapshots{};
  /// After the event `stateAt`. That is a snapshot's where no code can replay the later events.
  AnyValue state{};
  std::uint64_t stateAt = 0;

  /// The oldest deliveries, with every held one first, and the earliest timers.
  std::vector<DeliveryView> deliveries{};
  std::vector<TimerView> timers{};
  std::uint64_t deliveryCount = 0, timerCount = 0;
  PERDURE_RECORD("perdure.admin.actor", kind, id, phase, node, persistent, reason, restarts,
                 queuedMessages, lastEvent, deletedUpTo, snapshots, state, stateAt, deliveries,
                 timers, deliveryCount, timerCount);
};

/// A kind of entities, or a spawned actor.
struct KindView {
  /// Of the kind, or of the spawned actor.
  std::string name{};
  bool spawned = false;
  /// The stored name of its state. Empty if it is not persistent, or if that is not known.
  std::string stateType{};
  /// False for one that only the store knows.
  bool hosted = true;
  PERDURE_RECORD("perdure.admin.kind", name, spawned, stateType, hosted);
};

struct PeerView {
  std::string name{}, address{};
  bool connected = false;
  /// It gets no deliveries until its store is accepted.
  bool storeChanged = false;
  /// Why it is not connected, or how its store differs.
  std::string reason{};
  PERDURE_RECORD("perdure.admin.peer", name, address, connected, storeChanged, reason);
};

/// As in Metrics.
struct NodeMetrics {
  std::uint64_t commits = 0, committedRecords = 0;
  Duration commitTime{};
  std::uint64_t storeBytes = 0, storeLimitBytes = 0, memoryBytes = 0, memoryLimitBytes = 0;
  std::uint64_t loadedActors = 0, queuedMessages = 0, handledMessages = 0, shedMessages = 0;
  std::uint64_t deadLetters = 0, restarts = 0, failures = 0, stalls = 0;
  std::uint64_t unsettledDeliveries = 0, resends = 0;
  Duration oldestUnsettled{};
  PERDURE_RECORD("perdure.admin.nodeMetrics", commits, committedRecords, commitTime, storeBytes,
                 storeLimitBytes, memoryBytes, memoryLimitBytes, loadedActors, queuedMessages,
                 handledMessages, shedMessages, deadLetters, restarts, failures, stalls,
                 unsettledDeliveries, resends, oldestUnsettled);
};

struct NodeView {
  std::string name{}, address{};
  /// Whether it is the one that was asked.
  bool self = false;
  /// Why it did not answer. All below `partitions` is then blank.
  std::string problem{};
  /// Those that it holds.
  std::vector<std::uint32_t> partitions{};
  Timestamp started{};
  std::uint32_t threads = 0;
  NodeMetrics metrics{};
  std::vector<PeerView> peers{};
  PERDURE_RECORD("perdure.admin.node", name, address, self, problem, partitions, started, threads,
                 metrics, peers);
};

struct ClusterView {
  /// By name. A system whose journal is not shared has one.
  std::vector<NodeView> nodes{};
  /// 0 unless nodes can share the journal.
  std::uint32_t partitionCount = 0;
  PERDURE_RECORD("perdure.admin.cluster", nodes, partitionCount);
};

}  // namespace perdure::detail::inspection
