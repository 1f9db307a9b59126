// A simulated disk under the block log.
//
// Its faults: a commit fails before or after landing, with or without saying which; the disk is
// full; the node crashes. Commits are atomic and stored bytes never change, as tests on real LMDB
// files cover torn writes and flipped bits.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "perdure/journal/embedded/key_value.hpp"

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
  explicit SimStore(std::string name = "simulated");

  /// For `openBlockJournal`. The connection works until the next `crash`, and may outlive
  /// the SimStore.
  std::shared_ptr<KeyValueStore> connect();
  /// Cuts off every connection made so far: none of them stores or reads anything more.
  void crash();

  /// What has been committed, even if a transaction is open.
  std::shared_ptr<const DiskImage> backup() const;
  /// Crashes, and becomes another disk, which holds a copy of `image`, or nothing if that is null.
  void replace(const DiskImage* image);

  /// `decide` is asked at each commit, the one made by opening a journal included. It may `crash`.
  void onCommit(std::function<CommitFate()> decide);
  /// A commit that would grow the store beyond `bytes` fails with Full.
  void setCapacity(std::uint64_t bytes);

  /// The size of all keys and values.
  std::uint64_t usedBytes() const;
  /// How many commits have been stored.
  std::uint64_t commits() const;

 private:
  struct Disk;
  class Connection;

  std::shared_ptr<Disk> disk_;
};

}  // namespace perdure::detail
