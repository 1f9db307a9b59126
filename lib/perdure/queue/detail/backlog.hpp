// The state of a broker: which messages exist, and what each is waiting for.
//
// A broker may hold tens of millions of messages, so their bodies cannot be part of its state.
// A body stays in the event that stored it, and memory has a 40-byte QueuedJob with that event's
// number. ("Job" is beanstalk's word for a message.) What only some messages need is in a separate
// table of JobHistory.
//
// Each message is in one JobState, and in the indexes of that state, which give the next message to
// hand out or to time out without a search. A change of state is always `leave`, then any change to
// what the indexes rank by, then `enter`. Changing a priority or a mark outside that pair would
// leave an entry behind in an index.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/queue/detail/events.hpp"
#include "perdure/queue/detail/history.hpp"
#include "perdure/queue/detail/sorted_chunks.hpp"

namespace perdure::queue::detail {

enum class JobState : std::uint8_t {
  /// Can be handed out. In `Queue::ready`.
  Ready,
  /// Waits for another message with its key. Only counted.
  Blocked,
  /// In `Queue::delayed` and the timetable.
  Delayed,
  /// With a receiver, until its lease ends. In the timetable.
  Leased,
  /// A dead letter. In `Queue::dead`.
  Dead,
};

/// What memory holds of every message.
struct QueuedJob {
  std::uint64_t id;
  /// The number of the event that holds its Content; 0 if that was lost to damage.
  std::uint64_t event;
  /// Of its queue's name and its key; 0 without a key. A collision only makes two keys take turns.
  std::uint64_t keyHash;
  /// Of its body and its key.
  std::uint32_t size : 28;
  JobState state : 4;
  /// The slot of its queue.
  std::uint32_t queue;
  std::uint32_t priority;
  std::uint32_t timeToRun;

  std::uint64_t key() const { return id; }
  bool damaged() const { return event == 0; }
  /// As beanstalk's statistics count it.
  bool urgent() const { return priority < 1024; }
};
static_assert(sizeof(QueuedJob) == 40, "the documented cost of a waiting message depends on this");

/// What memory also holds of a message that has been delayed, handed out or made a dead letter.
struct JobHistory {
  std::uint64_t id = 0;
  /// Delayed or leased: until when, in microseconds. Dead: its position among the dead.
  std::uint64_t mark = 0;
  /// A receipt is an id and this count. It is never reset, so no receipt is ever current twice.
  std::uint32_t leases = 0;
  std::uint32_t attempts = 0;
  std::uint32_t delaySeconds = 0;
  std::uint32_t timeouts = 0;
  std::uint32_t releases = 0;
  std::uint32_t burials = 0;
  std::uint32_t requeues = 0;
  /// Its latest lease is to a beanstalk connection, and ends with that connection.
  bool tied = false;

  std::uint64_t key() const { return id; }
  Timestamp until() const { return Timestamp(std::chrono::microseconds(mark)); }
};

/// An index is ordered by `rank`, and first in, first out among equals.
struct IndexEntry {
  std::uint64_t rank = 0;
  std::uint64_t id = 0;

  IndexEntry key() const { return *this; }
  auto operator<=>(const IndexEntry&) const = default;
};
using Index = SortedChunks<IndexEntry>;

struct Queue {
  std::string name;
  /// Ranked by priority, by due time and by position.
  Index ready;
  Index delayed;
  Index dead;
  std::uint64_t size = 0;
  std::uint64_t blocked = 0;
  std::uint64_t leased = 0;
  /// Ready with a priority that beanstalk calls urgent.
  std::uint64_t urgent = 0;
  std::uint64_t bytes = 0;
};

/// A producer's latest Send, kept so that a repeat of it gets the same answer. Before the first
/// Send, `accepted` has a count of 0 and the id that was next when the producer was opened.
struct ProducerState {
  std::uint64_t sequence = 0;
  Accepted accepted{};
  PERDURE_RECORD("perdure.queue.progress", sequence, accepted);
};

/// A Backlog in a snapshot.
struct BacklogImage {
  std::uint64_t nextId = 1;
  std::uint64_t deaths = 0;
  History history{};
  std::map<std::uint64_t, ProducerState> producers{};
  /// By slot; empty where a slot is free.
  std::vector<std::string> queues{};
  /// Rows of differences, a few bytes each.
  std::vector<std::byte> jobs{};
  /// The JobHistory rows. The name of this field is stored, so it cannot follow that of the type.
  std::vector<std::byte> careers{};
  Timestamp latest{};
  Timestamp::duration wallAhead{};
  PERDURE_RECORD("perdure.queue.backlogImage", nextId, deaths, history, producers, queues, jobs,
                 careers, latest, wallAhead);
};

/// Every message of a broker, without its content: a state machine with no clock and no I/O.
/// `apply` throws on an event that does not fit, and invalidates every pointer into the backlog.
///
/// Of the messages that share a key and are not dead, only the oldest can be ready, and only while
/// none of them is leased.
class Backlog {
 public:
  using Names = std::map<std::string, std::uint32_t, std::less<>>;

  void apply(const Sent& event);
  void apply(const Leased& event);
  void apply(const Extended& event);
  void apply(const Returned& event);
  void apply(const Died& event);
  void apply(const Deleted& event);
  void apply(const Rewritten& event);
  void apply(const Trimmed& event);
  void apply(const ProducerOpened& event);
  void apply(const Damaged& event);
  void apply(const ClockSet& event);

  const SortedChunks<QueuedJob>& jobs() const { return jobs_; }
  const QueuedJob* job(std::uint64_t id) const { return jobs_.find(id); }
  JobHistory jobHistory(std::uint64_t id) const;
  /// Whether the receipt's lease still runs.
  bool current(Receipt receipt) const;

  /// A queue exists while it holds a message.
  const Queue* queue(std::string_view name) const;
  const Queue& queueOf(const QueuedJob& job) const { return queues_[job.queue]; }
  const Names& names() const { return names_; }

  /// The delayed and the leased messages, by the time at which that ends.
  const Index& timetable() const { return timetable_; }
  /// The broker's clock has reached this.
  Timestamp latest() const { return latest_; }
  /// How far the wall clock was last seen to be ahead of the broker's.
  Timestamp::duration wallAhead() const { return wallAhead_; }
  std::uint64_t nextId() const { return nextId_; }
  const ProducerState* producerState(std::uint64_t producer) const;
  const History& history() const { return history_; }
  /// About what the messages take in the journal.
  std::uint64_t liveBytes() const { return liveBytes_; }
  /// Where the history stood in the snapshot that this backlog was loaded from, if any.
  History::Point loadedAt() const { return loadedAt_; }

  BacklogImage image() const;
  static Result<Backlog> fromImage(BacklogImage image);

 private:
  QueuedJob& existing(std::uint64_t id);
  JobHistory& jobHistoryOf(const QueuedJob& job);
  std::uint32_t openQueue(const std::string& name);
  void rememberSend(const Sent& event);
  void rememberProducer(std::uint64_t producer, ProducerState producerState);
  /// It does nothing for the event 0 of damaged messages.
  void releaseContent(std::uint64_t event, std::uint64_t bytes);
  void makeDead(QueuedJob& job);
  /// Adds an event that holds only `ids` to the history.
  void accountFor(const Ids& ids);
  /// About what the message's content takes in the journal.
  static std::uint64_t footprint(const QueuedJob& job);
  static void count(JobHistory& jobHistory, Cause cause);

  void add(const QueuedJob& job);
  /// Takes `job` out of the indexes and counts of its state.
  void leave(const QueuedJob& job);
  /// Puts `job`, which is in no index, into `state`.
  void enter(QueuedJob& job, JobState state);
  /// Makes `job`, which is in no index, wait for its turn or for the end of `delay`.
  void enqueue(QueuedJob& job, Timestamp at, Duration delay);
  void joinKey(const QueuedJob& job);
  void leaveKey(const QueuedJob& job);
  bool isLeased(std::uint64_t keyHash) const { return leasedKeys_.find({keyHash}) != nullptr; }
  QueuedJob* oldestWithKey(std::uint64_t keyHash);
  /// Makes the oldest message with that key ready, if its turn has come.
  void advanceKey(std::uint64_t keyHash);

  /// Each of these walks every message, so only a snapshot, which does so anyway, is audited.
  void auditAll() const;
  bool indexesAgree() const;
  bool keysTakeTurns() const;
  bool liveBytesAgree() const;

  SortedChunks<QueuedJob> jobs_;
  SortedChunks<JobHistory> jobHistories_;
  std::vector<Queue> queues_;
  std::vector<std::uint32_t> freeSlots_;
  Names names_;
  Index timetable_;
  /// The messages that have a key and are not dead, ranked by the key's hash.
  Index keyed_;
  /// Ranked likewise, without ids. A hash table would stop the broker while it grows.
  Index leasedKeys_;
  std::map<std::uint64_t, ProducerState> producers_;
  History history_;
  History::Point loadedAt_;
  std::uint64_t nextId_ = 1;
  std::uint64_t deaths_ = 0;
  std::uint64_t liveBytes_ = 0;
  Timestamp latest_;
  Timestamp::duration wallAhead_{};
};

}  // namespace perdure::queue::detail

template <>
struct perdure::Codec<perdure::queue::detail::Backlog> {
  using Backlog = queue::detail::Backlog;
  using Stored = queue::detail::BacklogImage;
  static constexpr std::string_view name = "perdure.queue.backlog";
  static Stored toStored(const Backlog& backlog) { return backlog.image(); }
  static Result<Backlog> fromStored(Stored image) { return Backlog::fromImage(std::move(image)); }
};
