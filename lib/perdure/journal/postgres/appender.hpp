// Group commit: one thread stores, in one transaction, all that has gathered since its last.
//
// A statement for each write would spend the time on round trips. So a commit has a fixed few:
// lock the partitions and read their epochs, read the heads that are not cached, COPY the records,
// update the rows of the actors that need it, notify, and give out the positions of tags.
//
// Writes are checked against cached heads, not by the server. That is sound because only this
// thread appends to a partition during an epoch, and the lock keeps the epoch until the commit. A
// commit changes the cache as it goes, so the cache is dropped after any failure, as it is when the
// session is replaced.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "perdure/journal/postgres/session_pool.hpp"
#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail::pg {

class Appender {
 public:
  Appender(SessionPool& sessions, Platform& platform);

  /// These two work from any thread.
  void append(std::shared_ptr<WriteBatch> batch, std::function<void()> done);
  JournalStats stats() const;

 private:
  class Commit;

  struct Queued {
    std::shared_ptr<WriteBatch> batch;
    std::function<void()> done;
  };
  struct CachedHead {
    PerStream<std::uint64_t> last;
    std::uint64_t trimmedLedger = 0;
    Timestamp wake = never;
    /// Within a commit: its row in `actors` is to be written.
    bool changed = false;
  };
  struct KeyHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  /// Nobody else writes to a partition during an epoch, so its heads need be read only once.
  struct CachedPartition {
    std::uint64_t epoch = 0;
    std::unordered_map<std::string, CachedHead, KeyHash, std::equal_to<>> heads;
  };

  std::vector<Queued> takeGroup();
  void commitGroup();
  void store(Connection& connection, const std::vector<Queued>& group);
  void forgetIfStale();
  void measureSpace();

  SessionPool& sessions_;
  Platform& platform_;

  mutable std::mutex mutex_;  // guards the next two
  std::deque<Queued> queue_;
  JournalStats stats_;

  std::vector<CachedPartition> partitions_;
  std::unordered_set<const Schema*> storedTypes_;
  /// The serial of the appending session under which the two above were true; 0 while a commit
  /// changes them, and so after one that failed.
  std::uint64_t cachedUnder_ = 0;
  CopyRows runs_;
  Duration measureAt_{};

  std::unique_ptr<Workers> thread_;  // last, so that it finishes its work first
};

}  // namespace perdure::detail::pg
