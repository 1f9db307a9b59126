// An open LMDB file and its transactions. Everything here throws StoreFailure.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/embedded/lmdb/files.hpp"
#include "perdure/journal/embedded/lmdb/locks.hpp"
#include "perdure/journal/embedded/lmdb/placement.hpp"

struct MDB_env;

namespace perdure::detail::lmdb {

/// Its map never changes size, since LMDB cannot do that safely while anything reads.
class Environment {
 public:
  /// `flags` and `mode` are those of mdb_env_open. A `mapSize` of 0 takes the one that the file
  /// names.
  Environment(const std::filesystem::path& path, unsigned flags, mode_t mode,
              std::uint64_t mapSize);

  /// The environment of a journal's directory, after checking its file. LMDB's locks break if one
  /// process opens a file twice, so all who ask for it share one. A `mapSize` of 0 is for reading.
  static std::shared_ptr<Environment> share(const std::filesystem::path& directory,
                                            std::uint64_t mapSize,
                                            Precedence precedence = Precedence::First);

  MDB_env* handle() const { return handle_.get(); }
  const File& dataFile() const { return data_; }
  std::unique_ptr<ReadTransaction> beginRead();
  std::uint64_t usedBytes();
  /// As of the last commit. Only for the writer, since it takes no transaction.
  struct Extent {
    std::uint64_t usedBytes = 0;
    /// Counting pages that there was no need to write.
    std::uint64_t endOfPages = 0;
  };
  Extent extent() const;
  std::uint64_t mapSize() const;
  /// As `lmdb::checkPages`.
  void checkPages(std::uint64_t budget);

  /// A transaction that is begun again for each commit.
  class ReusableWrite : public WriteTransaction {
   public:
    virtual void begin() = 0;
  };
  /// Its commits fail unless `placement` holds and nobody else has changed the file. It calls
  /// `diskFull`, if that is set, before it fails for that reason.
  std::unique_ptr<ReusableWrite> makeReusableWrite(const Placement& placement,
                                                   std::function<void()> diskFull = {});

 private:
  struct Close {
    void operator()(MDB_env* handle) const;
  };

  static std::unique_ptr<Environment> openChecked(const std::filesystem::path& directory,
                                                  const File& data, std::uint64_t mapSize,
                                                  Precedence precedence);

  /// Only a reader without a slot in the table of readers holds any.
  FileLocks locks_;
  /// Set if such a reader has given up its locks: the one commit that it may read.
  std::optional<std::uint64_t> onlyVersion_;
  /// Keeps a compaction from replacing the file.
  File inUse_;
  std::unique_ptr<MDB_env, Close> handle_;
  File data_;
  bool readOnly_;
};

}  // namespace perdure::detail::lmdb
