// The sessions of one journal, and how they come back after a loss.
//
// Each of the two sessions that write holds an advisory lock of its own. Its successor ends
// whichever backend still has that lock, takes it, and makes one synchronous commit. After that no
// earlier transaction can land, and any that did is on the synchronous standby too. Reads wait for
// this, and use only sessions on the server where the appending session's lock is held.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "perdure/journal/postgres/tables.hpp"

namespace perdure::detail {
class Logger;
class Platform;
}  // namespace perdure::detail

namespace perdure::detail::pg {

/// Usable from any thread. Everything blocks and throws.
class SessionPool {
 public:
  /// Work is run again on a new session if the first proves lost and nothing can have been stored.
  using Work = std::function<void(Connection&)>;

  /// A session for one thread at a time, made when it is needed.
  struct Slot {
    std::unique_ptr<Connection> connection;
    /// That of the appending session on whose server `connection` is.
    std::uint64_t appenderSerial = 0;
  };

  /// Connects. Creates the store if there is none, and begins a new generation if it is a copy.
  SessionPool(DatabaseAddress address, Platform& platform, Logger& logger);

  const StoreInfo& store() const { return store_; }
  const Lineage& lineage() const { return lineage_; }
  /// Names this journal in `partitions` and `nodes`. It is even, and the key of the appending
  /// session's lock; the next number is the key of the other writer's.
  std::int64_t holder() const { return holder_; }
  /// Counts the appending sessions, so it changes whenever that one is replaced.
  std::uint64_t appenderSerial() const { return appenderSerial_; }

  void append(const Work& work);
  /// For snapshots and deletion, which may take long and must not hold up appends.
  void maintain(const Work& work);
  void read(const Work& work);
  void use(Slot& slot, const Work& work);
  /// False if the server no longer knows the appending session, which is then replaced at next use.
  bool confirmAppender(Slot& slot);

  void onStopped(std::function<void(Error)> stopped);

 private:
  struct WritingSession {
    std::mutex mutex;
    Slot slot;
    /// Its last session is gone, and may have left a transaction behind.
    std::atomic<bool> inDoubt = false;
  };

  std::unique_ptr<Connection> connect();
  void connectAppender();
  void takeOver(Connection& connection, std::int64_t lock);
  bool joinAppendersServer(Slot& slot);
  void run(Slot& slot, std::atomic<bool>* inDoubt, const std::function<bool()>& prepare,
           const Work& work);
  [[noreturn]] void stop(std::string_view why);
  void refuseIfStopped();

  DatabaseAddress address_;
  Platform& platform_;
  Logger& logger_;
  StoreInfo store_;
  Lineage lineage_;
  std::int64_t holder_;
  std::atomic<std::uint64_t> appenderSerial_ = 0;
  WritingSession appender_;
  WritingSession maintainer_;

  std::mutex mutex_;  // guards what follows
  std::vector<Slot> idle_;
  std::optional<Error> lastRefusal_;
  Duration retryAt_{};
  std::optional<Error> stopped_;
  std::function<void(Error)> onStopped_;
};

}  // namespace perdure::detail::pg
