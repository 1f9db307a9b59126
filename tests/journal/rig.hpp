// Runs a block journal from a test that is no coroutine.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perdure/core/detail/logger.hpp"
#include "perdure/journal/embedded/block_journal.hpp"
#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/testkit/detail/outcome.hpp"
#include "support/catch.hpp"

namespace perdure::test {

using namespace perdure::detail;

const Schema& textType();
std::string keyOf(std::string_view name);

struct TestRecord {
  std::string payload;
  std::vector<std::string> tags{};
};

/// Gives the last write of `batch` one more record.
void addRecord(WriteBatch& batch, Stream stream, const TestRecord& record);

/// Limits so small that a few writes bring on marks, pieces, checkpoints and sweeps.
BlockJournalOptions tinyOptions(Random& random);
/// Each write is then a commit of the key-value store.
BlockJournalOptions withoutLog(BlockJournalOptions options = {});

class Rig {
 public:
  /// On real threads.
  Rig();
  /// In a simulated world.
  explicit Rig(std::uint64_t seed);
  ~Rig();

  Platform& platform();
  Scheduler& scheduler();
  BlockJournal& operator*() { return *journal_; }
  BlockJournal* operator->() { return journal_.get(); }

  /// These two close the journal that was open.
  Result<void> open(const std::string& directory, const BlockJournalOptions& options = {});
  Result<void> open(std::shared_ptr<KeyValueStore> store, const BlockJournalOptions& options = {});
  void close() { journal_.reset(); }

  /// `done` must become true through something that runs on the scheduler.
  void runUntil(const std::function<bool()>& done);
  void pause(Duration duration);
  /// Runs until `holds`, which the journal's background work will make true.
  void eventually(const std::function<bool()>& holds);

  template <class T>
  std::shared_ptr<Outcome<T>> start(Task<Result<T>> task) {
    auto outcome = std::make_shared<Outcome<T>>();
    scheduler().spawn(Outcome<T>::record(std::move(task), outcome));
    return outcome;
  }
  template <class T>
  Result<T> finish(const std::shared_ptr<Outcome<T>>& outcome) {
    runUntil([&] { return outcome->ready(); });
    return outcome->take({});
  }
  template <class T>
  Result<T> run(Task<Result<T>> task) {
    return finish(start(std::move(task)));
  }

  Head head(std::string_view name) { return must(run(journal_->head(keyOf(name)))); }
  /// Gives the first failure, if there is one.
  Result<void> append(const std::shared_ptr<WriteBatch>& batch);
  /// One write, after whatever the actor has.
  Result<void> write(std::string_view name, const std::vector<TestRecord>& events,
                     bool drains = false);
  Result<void> deleteEvents(std::string_view name, std::uint64_t upTo);
  /// Of the events that are not deleted.
  Result<std::vector<std::string>> payloads(std::string_view name);

 private:
  struct Machine;

  std::unique_ptr<Machine> machine_;
  Logger logger_;
  std::unique_ptr<BlockJournal> journal_;
};

std::string readFile(const std::string& path);
void writeFile(const std::string& path, std::string_view contents);

}  // namespace perdure::test
