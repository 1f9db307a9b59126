// A simulated disk under the embedded journal.
//
// Its faults: a commit, or a write to the commit log, fails before or after landing, with or
// without saying which; the disk is full; the node crashes. The log's files lose and tear what is
// not synced. Commits of the key-value store are atomic, since tests on real files cover what LMDB
// does.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/testkit/detail/sim_file.hpp"

namespace perdure::detail {

enum class CommitFate : std::uint8_t {
  Ok,
  /// Not stored, and the writers hear so (Unavailable).
  FailBeforeLanding,
  /// Stored; the writers hear OutcomeUnknown.
  FailAfterLanding,
  /// Not stored; the writers hear OutcomeUnknown.
  UnknownNotLanded,
  /// An I/O error: the writers hear OutcomeUnknown and the journal stops.
  Fatal,
  FatalAfterLanding,
};

/// What a SimStore held at one moment.
struct DiskImage;

/// Holds exactly what was committed, across any number of journals. Usable from any thread.
class SimStore {
 public:
  /// `seed` decides what a power cut leaves of a file.
  explicit SimStore(std::string name = "simulated", std::uint64_t seed = 0);

  /// For `openBlockJournal`. The connection works until the next `crash`, and may outlive
  /// the SimStore.
  std::shared_ptr<KeyValueStore> connect();
  /// Cuts off every connection made so far: none of them stores or reads anything more. What they
  /// wrote and did not sync is still to be seen.
  void kill();
  /// The same, and cuts the power.
  void crash();

  /// What has been committed, even if a transaction is open.
  std::shared_ptr<const DiskImage> backup() const;
  /// Crashes, and becomes another disk, which holds a copy of `image`, or nothing if that is null.
  void replace(const DiskImage* image);

  /// `decide` is asked at each commit, the one made by opening a journal included, and at each
  /// write to the log. It may `crash`.
  void onCommit(std::function<CommitFate()> decide);
  /// Whether a writer waits for the last of those. Nobody does for the journal's own work.
  bool commitIsAwaited() const;
  /// An awaited commit that would grow the store beyond `bytes` fails with Full, and so does a
  /// write to the log. The journal's own work has its room claimed.
  void setCapacity(std::uint64_t bytes);

  /// The size of all keys and values.
  std::uint64_t usedBytes() const;
  /// How many commits the key-value store has stored.
  std::uint64_t commits() const;
  /// One of the log's two files, to damage it or take it away.
  std::optional<SimFile>& logFile(unsigned index);

 private:
  struct Disk;
  class Connection;
  class Log;

  std::shared_ptr<Disk> disk_;
};

}  // namespace perdure::detail
