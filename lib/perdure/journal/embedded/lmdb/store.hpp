// The key-value seam on LMDB, in a directory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/embedded/lmdb/files.hpp"
#include "perdure/journal/embedded/lmdb/locks.hpp"

namespace perdure::detail::lmdb {

/// Creates an empty store if there is none and never was one. It can grow to hold `capacity` bytes.
Result<std::shared_ptr<KeyValueStore>> openForWriting(
    const std::string& directory, std::uint64_t capacity,
    JournalAccess access = JournalAccess::Private);
/// Safe beside a writer. If this process cannot write to the table of readers, it is refused beside
/// a writer, and `precedence` says what becomes of a later one.
Result<std::shared_ptr<KeyValueStore>> openForReading(const std::string& directory,
                                                      Precedence precedence = Precedence::First);

/// A store that comes to exist all at once, durably, or leaves no trace. Throws StoreFailure.
class UnfinishedStore {
 public:
  UnfinishedStore(const std::string& directory, std::uint64_t capacity, JournalAccess access);

  KeyValueStore& store() { return *store_; }
  /// Puts it in the place of whatever store the directory has. End all transactions first.
  void finish();
  /// The same for a store with the contents of the one that is there, which keeps its other files
  /// and its permissions. Refused while anybody has that open.
  void replace();

 private:
  /// Holds the directory, and removes what was made in vain.
  struct LockedDirectory {
    LockedDirectory() = default;
    LockedDirectory(const LockedDirectory&) = delete;
    LockedDirectory& operator=(const LockedDirectory&) = delete;
    ~LockedDirectory();

    std::filesystem::path directory;
    bool created = false;
    FileLocks lock;
  };

  JournalAccess access_;
  LockedDirectory locked_;
  std::shared_ptr<KeyValueStore> store_;
};

}  // namespace perdure::detail::lmdb
