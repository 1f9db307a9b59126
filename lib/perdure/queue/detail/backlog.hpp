#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "perdure/queue/detail/events.hpp"
#include "perdure/queue/detail/history.hpp"
#include "perdure/queue/detail/sorted_chunks.hpp"

namespace perdure::queue::detail {

enum class Phase : std::uint8_t { Ready, Blocked, Delayed, Leased, Dead };

/// All that memory holds of a message that has only ever waited.
struct Job {
  std::uint64_t id;
  /// The number of the event that holds its Content; 0 if that was lost to damage.
  std::uint64_t event;
  /// Of its queue's name and its key; 0 without a key. A collision only makes two keys take turns.
  std::uint64_t keyHash;
  std::uint32_t size : 28;
  Phase phase : 4;
  std::uint32_t queue;
  std::uint32_t priority;
  std::uint32_t timeToRun;

  std::uint64_t key() const { return id; }
  bool damaged() const { return event == 0; }
};
static_assert(sizeof(Job) == 40, "the documented cost of a waiting message depends on this");

/// The rest, for a message that has been delayed or handed out.
struct JobHistory {
  std::uint64_t id = 0;
  /// Delayed or leased: until when, in microseconds. Dead: its position among the dead.
  std::uint64_t mark = 0;
  /// Never reset, so that no receipt is ever current twice.
  std::uint32_t leases = 0;
  std::uint32_t attempts = 0;
  std::uint32_t delaySeconds = 0;
  std::uint32_t timeouts = 0;
  std::uint32_t releases = 0;
  std::uint32_t burials = 0;
  std::uint32_t requeues = 0;
  bool tied = false;

  std::uint64_t key() const { return id; }
  Timestamp until() const { return Timestamp(std::chrono::microseconds(mark)); }
};

/// A message's place in an index: by `rank`, and first in, first out among equals.
struct Place {
  std::uint64_t rank = 0;
  std::uint64_t id = 0;

  Place key() const { return *this; }
  auto operator<=>(const Place&) const = default;
};
using Index = SortedChunks<Place>;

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

/// A producer's latest Send. Before its first, the count is 0 and the id is the next at its
/// opening.
struct Progress {
  std::uint64_t sequence = 0;
  Accepted accepted{};
  PERDURE_RECORD("perdure.queue.progress", sequence, accepted);
};

/// A Backlog in a snapshot.
struct BacklogImage {
  std::uint64_t nextId = 1;
  std::uint64_t deaths = 0;
  History history{};
  std::map<std::uint64_t, Progress> producers{};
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

  const SortedChunks<Job>& jobs() const { return jobs_; }
  const Job* job(std::uint64_t id) const { return jobs_.find(id); }
  JobHistory jobHistory(std::uint64_t id) const;
  /// Whether the receipt's lease still runs.
  bool current(Receipt receipt) const;

  /// A queue exists while it holds a message.
  const Queue* queue(std::string_view name) const;
  const Queue& queueOf(const Job& job) const { return queues_[job.queue]; }
  const Names& names() const { return names_; }

  /// The delayed and the leased messages, by the time at which that ends.
  const Index& timetable() const { return timetable_; }
  /// The broker's clock has reached this.
  Timestamp latest() const { return latest_; }
  /// How far the wall clock was last seen to be ahead of the broker's.
  Timestamp::duration wallAhead() const { return wallAhead_; }
  std::uint64_t nextId() const { return nextId_; }
  const Progress* progress(std::uint64_t producer) const;
  const History& history() const { return history_; }
  /// About what the messages take in the journal.
  std::uint64_t liveBytes() const { return liveBytes_; }
  /// Where the history stood in the snapshot that this backlog was loaded from, if any.
  History::Point loadedAt() const { return loadedAt_; }

  BacklogImage image() const;
  static Result<Backlog> fromImage(BacklogImage image);

 private:
  Job& existing(std::uint64_t id);
  JobHistory& jobHistoryOf(const Job& job);
  std::uint32_t openQueue(const std::string& name);
  void remember(std::uint64_t producer, Progress progress);
  void releaseContent(const Job& job);
  void kill(Job& job);
  void note(const Ids& ids);
  static void count(JobHistory& jobHistory, Cause cause);

  void add(const Job& job);
  /// Takes `job` out of the indexes of its phase, and puts it into those of `phase`.
  void leave(const Job& job);
  void enter(Job& job, Phase phase);
  /// Makes `job`, which is in no phase, wait for its turn or for the end of `delay`.
  void enqueue(Job& job, Timestamp at, Duration delay);
  void joinKey(const Job& job);
  void leaveKey(const Job& job);
  Job* oldestWithKey(std::uint64_t keyHash);
  void advanceKey(std::uint64_t keyHash);

  SortedChunks<Job> jobs_;
  SortedChunks<JobHistory> jobHistories_;
  std::vector<Queue> queues_;
  std::vector<std::uint32_t> freeSlots_;
  Names names_;
  Index timetable_;
  /// Ranked by the key's hash.
  Index keyed_;
  std::unordered_set<std::uint64_t> leasedKeys_;
  std::map<std::uint64_t, Progress> producers_;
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
