// Drives a Journal one call at a time, so that a test of it reads as straight code.
#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "perdure/journal/detail/journal.hpp"
#include "perdure/journal/detail/leases.hpp"
#include "perdure/journal/detail/operations.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure::detail {

/// The type of a TestEvent that names none. No journal looks into a payload.
const Schema& opaqueType();

struct TestEvent {
  std::string payload;
  std::vector<std::string> tags{};
  const Schema* type = &opaqueType();
};

struct TestWrite {
  std::string key;
  std::vector<TestEvent> events{};
  std::vector<std::string> ledger{};
  /// These two are the present head's unless set.
  std::optional<PerStream<std::uint64_t>> expected{};
  std::optional<std::uint64_t> epoch{};
  std::uint64_t trimLedger = 0;
  std::optional<Timestamp> wake{};
  std::vector<WriteOperation> operations{};
};

/// For the thread of its scheduler, outside any task. Where a call returns no Result, a failure is
/// thrown as std::runtime_error.
class BlockingJournal {
 public:
  using Open = std::function<Result<std::unique_ptr<Journal>>()>;
  /// Lets the scheduler and the journal's workers run until `done`. In a simulation, running the
  /// scheduler alone would do neither that nor move the clock.
  using RunUntil = std::function<void(const std::function<bool()>& done)>;
  static constexpr std::uint64_t unbounded = std::numeric_limits<std::uint64_t>::max();

  /// A batch on its way.
  struct Appended {
    WriteBatch batch;
    /// 0 until it is done; then 1 for the first of this journal's batches to be so, and so on.
    std::atomic<std::uint64_t> rank = 0;
  };

  /// Opens the journal. If it has leases, a node of this name asks for every partition.
  BlockingJournal(Scheduler& scheduler, Open open, std::string node = "tester",
                  RunUntil runUntil = {});

  Journal* operator->() const { return journal_.get(); }
  Scheduler& scheduler() const { return scheduler_; }
  void close() { journal_.reset(); }
  void reopen();

  /// The outcome appears while the scheduler runs.
  template <class T>
  std::shared_ptr<std::optional<T>> start(Task<T> task) {
    auto outcome = std::make_shared<std::optional<T>>();
    scheduler_.spawn(keep(std::move(task), outcome));
    return outcome;
  }
  template <class T>
  T await(const std::shared_ptr<std::optional<T>>& outcome) {
    runUntil_([&] { return outcome->has_value(); });
    return std::move(**outcome);
  }
  template <class T>
  T run(Task<T> task) {
    return await(start(std::move(task)));
  }
  template <class T>
  T get(Task<Result<T>> task) {
    return valueOf(run(std::move(task)));
  }
  template <class T>
  static T valueOf(Result<T> result) {
    if (!result) throw std::runtime_error(toString(result.error()));
    if constexpr (!std::is_void_v<T>) return std::move(*result);
  }

  /// This node's heartbeat, asking for every partition.
  Heartbeat claim() const;
  Head head(const std::string& key) { return get(journal_->head(key)); }

  std::shared_ptr<Appended> submit(const std::vector<TestWrite>& writes);
  std::vector<WriteBatch::Failure> await(const std::shared_ptr<Appended>& appended);
  Result<void> tryWrite(const TestWrite& write);
  void write(const TestWrite& write) { valueOf(tryWrite(write)); }

  /// The payloads of a range, through as many reads as it takes.
  std::vector<std::string> payloads(const std::string& key, Stream stream = Stream::Events,
                                    std::uint64_t from = 1, std::uint64_t to = unbounded,
                                    std::size_t maxBytes = std::size_t{1} << 20);
  /// The events of a tag, through as many reads as it takes.
  std::vector<TaggedEvent> tagged(const std::string& tag, std::uint64_t after = 0,
                                  bool skipDeleted = false);

  /// The time of the next batch.
  Timestamp time{std::chrono::seconds(1'700'000'000)};

 private:
  template <class T>
  static Task<void> keep(Task<T> task, std::shared_ptr<std::optional<T>> outcome) {
    T value = co_await task;
    outcome->emplace(std::move(value));
  }

  Scheduler& scheduler_;
  RunUntil runUntil_;
  Open open_;
  std::string node_;
  std::uint64_t incarnation_ = 0;
  std::atomic<std::uint64_t> completed_ = 0;
  std::unique_ptr<Journal> journal_;
};

}  // namespace perdure::detail
