// The seam under the block store: one sorted map with atomic, durable commits. Failures are thrown
// as StoreFailure.
//
// blocks/ knows a store only through this file, and an implementation, such as lmdb/, knows nothing
// of blocks/. The files beside this one put the two together.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "perdure/core/result.hpp"
#include "perdure/journal/detail/store_failure.hpp"
#include "perdure/journal/embedded/log_file.hpp"

namespace perdure::detail {

/// A failure as the journal's caller sees it.
inline Error errorIn(std::string_view store, const StoreFailure& failure) {
  return {failure.error().code, "journal " + std::string(store) + ": " + failure.what()};
}

/// Runs `step`, and turns its StoreFailure into an error about `store`.
template <class F>
Result<std::invoke_result_t<const F&>> attempt(std::string_view store, const F& step) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<const F&>>) {
      step();
      return {};
    } else {
      return step();
    }
  } catch (const StoreFailure& failure) {
    return fail(errorIn(store, failure));
  }
}

struct KeyValue {
  std::string_view key;
  std::string_view value;
};

/// One consistent view, for one thread at a time. Keys have 1 to 511 bytes and sort as bytes.
/// What it returns stays valid until the transaction ends or changes anything.
class ReadTransaction {
 public:
  virtual ~ReadTransaction() = default;

  /// The number of the last commit that it sees; in a write transaction, of its own.
  virtual std::uint64_t version() const = 0;
  /// How many frames of the commit log it shows on top of that commit.
  virtual std::uint64_t loggedFrames() const { return 0; }
  virtual std::optional<std::string_view> get(std::string_view key) = 0;
  virtual std::optional<KeyValue> atOrAfter(std::string_view key) = 0;
  virtual std::optional<KeyValue> before(std::string_view key) = 0;
  /// The entry after `last`, which the last call returned. A store whose keys can be damaged gives
  /// the one that lies next to it, since such a key would mislead a search.
  virtual std::optional<KeyValue> next(const KeyValue& last) {
    return atOrAfter(std::string(last.key) + '\0');
  }
};

/// Ends, on the thread that began it, with `commit` or `abort`.
class WriteTransaction : public ReadTransaction {
 public:
  virtual void put(std::string_view key, std::string_view value) = 0;
  /// A `put` that is cheaper if `key` is above every other.
  virtual void append(std::string_view key, std::string_view value) = 0;
  /// `key` need not exist.
  virtual void erase(std::string_view key) = 0;
  /// Returns, with the bytes now in use, once the changes would survive a power cut.
  virtual std::uint64_t commit() = 0;
  /// Does nothing if the transaction has ended.
  virtual void abort() noexcept = 0;
};

/// Tells the file that holds a store from every copy of it. A rename or a reboot leaves it as it
/// is.
struct FileIdentity {
  std::uint64_t inode = 0;
  /// In nanoseconds since 1970, since inodes are used again. 0 where the system does not tell.
  std::uint64_t birth = 0;

  bool matches(const FileIdentity& other) const {
    return inode == other.inode && (birth == other.birth || birth == 0 || other.birth == 0);
  }
};

/// Overwrites what a store's files still hold of the entries that were erased or replaced before
/// its first step. Other commits may come between the steps.
class Scrubber {
 public:
  /// What has to come before the next step. With `Nothing` it has finished, durably.
  enum class Need : std::uint8_t { Nothing, AnotherStep, Commit, ReadersToEnd };

  virtual ~Scrubber() = default;
  /// For the committing thread, between commits.
  virtual Need step() = 0;
};

/// Which writes the disk has room for. Deletions are always tried.
enum class DiskRoom : std::uint8_t { None, ForDraining, ForAnyWrite };

class KeyValueStore {
 public:
  virtual ~KeyValueStore() = default;

  /// Its path, for messages.
  virtual const std::string& name() const = 0;
  virtual FileIdentity identity() const = 0;
  /// The epoch last noted, or 0. It is kept beside the contents, so it shows when older contents
  /// have been written over them. A store that nobody can overwrite need not keep it.
  virtual std::uint64_t notedEpoch() const { return 0; }
  virtual void noteEpoch(std::uint64_t /*epoch*/) {}

  /// From any thread.
  virtual std::unique_ptr<ReadTransaction> beginRead() = 0;
  /// One at a time.
  virtual WriteTransaction& beginWrite() = 0;
  /// As of the last commit, without the free space. Not while a write transaction is open.
  virtual std::uint64_t usedBytes() = 0;
  /// Throws if the store's own structures are damaged. Reads them all.
  virtual void checkStructure() {}
  /// For a writer, after `checkStructure`. Null if the store keeps nothing of an erased entry.
  virtual std::unique_ptr<Scrubber> makeScrubber() { return nullptr; }
  /// Throws a Fatal failure if the store has been removed or replaced, so that the next opening
  /// would not find what is written now. From any thread. A commit checks this itself.
  virtual void checkInPlace() const {}

  /// File 0 or 1 of the commit log. For writing it is created, durably, if it is missing; for
  /// reading it is then null. From any thread.
  virtual std::unique_ptr<LogFile> openLog(unsigned /*index*/, LogFile::Mode /*mode*/) {
    throw StoreFailure(ErrorCode::Invalid, "it cannot have a commit log");
  }
  /// Says whether a writer waits for the next commit or write to the log, so that a simulation can
  /// aim its faults.
  virtual void announceCommit(bool /*awaited*/) {}

  /// Makes sure that commits can make the file grow by `bytes` beyond its present end, without
  /// meeting a full disk or the end of the map; false if it cannot. It may block, but is usually a
  /// comparison. For the committing thread, between commits.
  virtual bool claimRoom(std::uint64_t /*bytes*/) { return true; }
  /// Claims disk for a store with `used` bytes in use, and for a reserve that lets it drain. This
  /// counts on free pages being used again, so a commit may still fail with `Full`. For the
  /// committing thread.
  virtual DiskRoom claimCapacity(std::uint64_t /*used*/) { return DiskRoom::ForAnyWrite; }
  /// Whether the disk lacks room for `used` bytes and the whole reserve, so that new writes should
  /// be refused. From any thread; it does not wait for the disk.
  virtual bool isDiskFull(std::uint64_t /*used*/) const { return false; }
};

}  // namespace perdure::detail
