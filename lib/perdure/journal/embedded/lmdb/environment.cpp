#include "perdure/journal/embedded/lmdb/environment.hpp"

#include <fcntl.h>
#include <lmdb.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/embedded/lmdb/pages.hpp"

namespace perdure::detail::lmdb {
namespace {

/// All of a small store, and the top of a large one, in a few milliseconds.
constexpr std::uint64_t pagesCheckedAtOpening = 2048;
/// A reader that was killed keeps freed pages from being used again until its slot is cleared.
constexpr std::uint64_t commitsPerReaderCheck = 32;

void require(int code, const char* action) {
  if (code != MDB_SUCCESS) throwFailure(action, code);
}

MDB_val toValue(std::string_view bytes) { return {bytes.size(), const_cast<char*>(bytes.data())}; }

std::string_view toView(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

std::uint64_t bytesIn(const MDB_stat& pages) {
  return (pages.ms_branch_pages + pages.ms_leaf_pages + pages.ms_overflow_pages) * pages.ms_psize;
}

MDB_envinfo infoOf(MDB_env* environment) {
  MDB_envinfo info{};
  require(mdb_env_info(environment, &info), "examine it");
  return info;
}

/// LMDB marks a process's reader slots with its pid, and shows that it lives by locking the byte at
/// that offset. But processes in two containers may have the same pid: the second could not read,
/// and the slots of a dead one would pass for those of a live one. Any number serves, so this gives
/// a new environment a random one above all pids. LMDB has no call for that, so the field is found
/// by the layout of version 0.9, and left alone unless it and its neighbours are as expected.
void replacePid(MDB_env* environment) {
  struct Start {
    int descriptors[3];
    unsigned flags, pageSize, systemPageSize, mostReaders;
    int readersToClose;
    unsigned tables, mostTables;
    pid_t pid;
  } start{};
  std::memcpy(&start, environment, sizeof start);
  unsigned mostReaders = 0;
  require(mdb_env_get_maxreaders(environment, &mostReaders), "open it");
  if (start.descriptors[0] != -1 || start.mostReaders != mostReaders || start.pid != ::getpid()) {
    return;
  }
  std::random_device entropy;
  start.pid = std::uniform_int_distribution<pid_t>(1 << 23, 1 << 30)(entropy);
  std::memcpy(environment, &start, sizeof start);
}

template <class Interface>
class Transaction : public Interface {
 public:
  explicit Transaction(MDB_env* environment) : environment_(environment) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() override { end(); }

  void start(unsigned flags) {
    int code = mdb_txn_begin(environment_, nullptr, flags, &transaction_);
    if (code == MDB_READERS_FULL) {
      mdb_reader_check(environment_, nullptr);
      code = mdb_txn_begin(environment_, nullptr, flags, &transaction_);
    }
    require(code, "begin a transaction");
    require(mdb_dbi_open(transaction_, nullptr, 0, &table_), "begin a transaction");
  }

  std::uint64_t usedBytes() const {
    MDB_stat pages{};
    require(mdb_stat(transaction_, table_, &pages), "measure it");
    return bytesIn(pages);
  }

  std::uint64_t version() const override { return mdb_txn_id(transaction_); }

  std::optional<std::string_view> get(std::string_view key) override {
    const auto entry = move(key, MDB_SET);
    return entry ? std::optional(entry->value) : std::nullopt;
  }
  std::optional<KeyValue> atOrAfter(std::string_view key) override {
    return move(key, MDB_SET_RANGE);
  }
  std::optional<KeyValue> before(std::string_view key) override {
    return move({}, atOrAfter(key) ? MDB_PREV : MDB_LAST);
  }
  std::optional<KeyValue> next(const KeyValue& /*last*/) override { return move({}, MDB_NEXT); }

 protected:
  void end() noexcept {
    closeCursor();
    if (transaction_ != nullptr) mdb_txn_abort(std::exchange(transaction_, nullptr));
  }
  void closeCursor() noexcept {
    if (cursor_ != nullptr) mdb_cursor_close(std::exchange(cursor_, nullptr));
  }

  MDB_env* environment_;
  MDB_txn* transaction_ = nullptr;
  MDB_dbi table_ = 0;

 private:
  /// One cursor serves all, because it finds a key near the last one without descending the tree.
  std::optional<KeyValue> move(std::string_view to, MDB_cursor_op how) {
    if (cursor_ == nullptr) require(mdb_cursor_open(transaction_, table_, &cursor_), "read it");
    MDB_val key = toValue(to);
    MDB_val value{};
    const int code = mdb_cursor_get(cursor_, &key, &value, how);
    if (code == MDB_SUCCESS) return KeyValue{toView(key), toView(value)};
    closeCursor();  // past an end, its state differs between versions of LMDB
    if (code != MDB_NOTFOUND) throwFailure("read it", code);
    return std::nullopt;
  }

  MDB_cursor* cursor_ = nullptr;
};

using LmdbRead = Transaction<ReadTransaction>;

std::unique_ptr<LmdbRead> startReading(MDB_env* environment) {
  auto reading = std::make_unique<LmdbRead>(environment);
  reading->start(MDB_RDONLY);
  return reading;
}

class LmdbWrite final : public Transaction<Environment::ReusableWrite> {
 public:
  LmdbWrite(MDB_env* environment, const Placement& placement, std::function<void()> diskFull)
      : Transaction(environment), placement_(placement), diskFull_(std::move(diskFull)) {}

  void begin() override {
    if (begun_++ % commitsPerReaderCheck == 0) mdb_reader_check(environment_, nullptr);
    // Before LMDB reads its map, which raises SIGBUS where the file has been cut off.
    placement_.check();
    start(0);
    if (lastCommit_ == noCommit) lastCommit_ = version() - 1;
    checkLastCommit();
    thread_ = std::this_thread::get_id();
  }

  void put(std::string_view key, std::string_view value) override { store(key, value, 0); }
  void append(std::string_view key, std::string_view value) override {
    store(key, value, MDB_APPEND);
  }

  void erase(std::string_view key) override {
    closeCursor();
    MDB_val stored = toValue(key);
    write([&] {
      const int code = mdb_del(transaction_, table_, &stored, nullptr);
      return code == MDB_NOTFOUND ? MDB_SUCCESS : code;
    });
  }

  std::uint64_t commit() override {
    // LMDB would report success, and the next transaction would wait for its lock for ever.
    invariant(thread_ == std::this_thread::get_id(),
              "a write transaction of LMDB is committed on the thread that began it");
    closeCursor();
    const std::uint64_t used = usedBytes();
    const std::uint64_t own = version();
    placement_.check();
    checkLastCommit();
    write([this] { return mdb_txn_commit(std::exchange(transaction_, nullptr)); });
    placement_.check();
    // A commit that changes nothing takes no number.
    if (infoOf(environment_).me_last_txnid == own) lastCommit_ = own;
    checkLastCommit();
    return used;
  }

  void abort() noexcept override { end(); }

 private:
  void store(std::string_view key, std::string_view value, unsigned flags) {
    closeCursor();
    MDB_val storedKey = toValue(key);
    MDB_val storedValue = toValue(value);
    write([&] { return mdb_put(transaction_, table_, &storedKey, &storedValue, flags); });
  }

  /// Other contents may have been copied into the file, which leaves its inode as it was.
  void checkLastCommit() {
    if (infoOf(environment_).me_last_txnid == lastCommit_) return;
    end();
    throwDisplaced("overwritten");
  }

  /// A lack of room, before the last step of a commit, leaves the store as it was. After any other
  /// failure the kernel may have dropped pages that it could not write, so nothing is certain.
  template <class F>
  void write(const F& call) {
    errno = 0;
    int code = call();
    if (code == MDB_SUCCESS) return;
    // The kernel gave no error, so this is LMDB's word for a write that the disk had room for only
    // in part.
    if (code == EIO && errno != EIO) code = ENOSPC;
    if ((code == ENOSPC || code == EFBIG) && diskFull_) diskFull_();
    try {
      throwFailure("write to it", code);
    } catch (const StoreFailure& failure) {
      const bool lacksRoom = failure.error().code == ErrorCode::Full || code == ENOMEM;
      if (lacksRoom && !panicked()) throw;
      throw StoreFailure(failure.error().code, failure.what(), StoreFailure::Effect::Fatal);
    }
  }

  /// Whether the write of a commit's meta page has failed.
  bool panicked() const {
    MDB_txn* trial = nullptr;
    const int code = mdb_txn_begin(environment_, nullptr, MDB_RDONLY, &trial);
    if (code == MDB_SUCCESS) mdb_txn_abort(trial);
    return code == MDB_PANIC;
  }

  static constexpr std::uint64_t noCommit = ~std::uint64_t{0};

  const Placement& placement_;
  std::function<void()> diskFull_;
  std::uint64_t lastCommit_ = noCommit;
  std::uint64_t begun_ = 0;
  std::thread::id thread_;
};

/// The environments of this process, by the identity of their data files.
struct OpenEnvironments {
  struct Use {
    std::unique_ptr<Environment> environment;
    std::size_t users = 0;
  };
  std::mutex mutex;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Use> uses;
};

}  // namespace

void Environment::Close::operator()(MDB_env* handle) const { mdb_env_close(handle); }

Environment::Environment(const std::filesystem::path& path, unsigned flags, mode_t mode,
                         std::uint64_t mapSize)
    : readOnly_((flags & MDB_RDONLY) != 0) {
  MDB_env* handle = nullptr;
  require(mdb_env_create(&handle), "open it");
  handle_.reset(handle);
  replacePid(handle);
  if (mapSize != 0) require(mdb_env_set_mapsize(handle, mapSize), "map it");
  require(mdb_env_open(handle, path.c_str(), flags | MDB_NOTLS, mode), "open and map it");
  int descriptor = -1;
  require(mdb_env_get_fd(handle, &descriptor), "open it");
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  data_ = File((flags & MDB_NOSUBDIR) != 0 ? path : path / dataFileName, O_RDONLY);
}

std::unique_ptr<Environment> Environment::openChecked(const std::filesystem::path& directory,
                                                      const File& data, std::uint64_t mapSize,
                                                      Precedence precedence) {
  if (mapSize != 0) repairHeader(File(directory / dataFileName, O_RDWR));
  checkHeader(data);
  unsigned flags = mapSize == 0 ? MDB_RDONLY : 0;
  // A missing file of readers is created for those who may use the data.
  const mode_t mode = data.mode() | 0600;
  FileLocks locks;
  const bool yields = precedence == Precedence::Writer;
  // A file that this user creates may be one that the writer cannot open.
  const bool leavesAbsent = yields && !fileExists(directory / readersFileName);
  if (const int code = leavesAbsent ? ENOENT : prepareReaderTable(directory, mode); code != 0) {
    if (mapSize != 0) throwFailure("open " + (directory / readersFileName).string(), code);
    locks = lockOutWriters(directory, code);
    flags |= MDB_NOLOCK;
  }
  auto opened = std::make_unique<Environment>(directory, flags, mode, mapSize);
  opened->checkPages(pagesCheckedAtOpening);
  if (yields && !locks.empty()) {
    opened->onlyVersion_ = opened->beginRead()->version();
  } else {
    opened->locks_ = std::move(locks);
  }
  return opened;
}

std::shared_ptr<Environment> Environment::share(const std::filesystem::path& directory,
                                                std::uint64_t mapSize, Precedence precedence) {
  static const auto open = std::make_shared<OpenEnvironments>();
  File data = openAsUser(directory);
  const auto identity = data.deviceAndInode();
  std::unique_lock lock(open->mutex);
  auto use = open->uses.find(identity);
  if (use == open->uses.end()) {
    auto opened = openChecked(directory, data, mapSize, precedence);
    opened->inUse_ = std::move(data);
    use = open->uses.emplace(identity, OpenEnvironments::Use{std::move(opened), 0}).first;
  }
  if (mapSize != 0 && use->second.environment->readOnly_) {
    throw StoreFailure(ErrorCode::Unavailable,
                       "this process has it open for reading: close that, or open it for writing "
                       "first");
  }
  ++use->second.users;
  lock.unlock();
  return {use->second.environment.get(), [all = open, use](Environment*) {
            const std::scoped_lock closing(all->mutex);
            if (--use->second.users == 0) all->uses.erase(use);
          }};
}

std::unique_ptr<ReadTransaction> Environment::beginRead() {
  auto reading = startReading(handle_.get());
  if (onlyVersion_ && reading->version() != *onlyVersion_) {
    throw StoreFailure(ErrorCode::Unavailable,
                       "a program has opened it for writing meanwhile: open it again, as its owner "
                       "and through a writable mount");
  }
  return reading;
}

std::uint64_t Environment::usedBytes() { return startReading(handle_.get())->usedBytes(); }

Environment::Extent Environment::extent() const {
  MDB_stat pages{};
  require(mdb_env_stat(handle_.get(), &pages), "measure it");
  return {bytesIn(pages), (infoOf(handle_.get()).me_last_pgno + 1) * pages.ms_psize};
}

std::uint64_t Environment::mapSize() const { return infoOf(handle_.get()).me_mapsize; }

void Environment::checkPages(std::uint64_t budget) {
  const auto pin = beginRead();
  lmdb::checkPages(data_, budget);
}

std::unique_ptr<Environment::ReusableWrite> Environment::makeReusableWrite(
    const Placement& placement, std::function<void()> diskFull) {
  return std::make_unique<LmdbWrite>(handle_.get(), placement, std::move(diskFull));
}

}  // namespace perdure::detail::lmdb
