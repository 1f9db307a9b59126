#include "perdure/testkit/detail/sim_store.hpp"

#include <array>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace perdure::detail {
namespace {

using Contents = std::map<std::string, std::string, std::less<>>;
using Effect = StoreFailure::Effect;

/// What a key held before the open transaction changed it.
struct Change {
  std::string key;
  Contents::node_type old;
};

template <class Transaction>
class View : public Transaction {
 public:
  std::uint64_t version() const override { return version_; }

  std::optional<std::string_view> get(std::string_view key) override {
    const auto found = contents_->find(key);
    if (found == contents_->end()) return std::nullopt;
    return found->second;
  }
  std::optional<KeyValue> atOrAfter(std::string_view key) override {
    const auto found = contents_->lower_bound(key);
    if (found == contents_->end()) return std::nullopt;
    return KeyValue{found->first, found->second};
  }
  std::optional<KeyValue> before(std::string_view key) override {
    auto found = contents_->lower_bound(key);
    if (found == contents_->begin()) return std::nullopt;
    --found;
    return KeyValue{found->first, found->second};
  }

 protected:
  std::shared_ptr<Contents> contents_;
  std::uint64_t version_ = 0;
};

bool isLanding(CommitFate fate) {
  return fate == CommitFate::Ok || fate == CommitFate::FailAfterLanding ||
         fate == CommitFate::FatalAfterLanding;
}

void throwUnlessOk(CommitFate fate) {
  if (fate == CommitFate::Ok) return;
  const bool fatal = fate == CommitFate::Fatal || fate == CommitFate::FatalAfterLanding;
  const Effect doubt = fatal ? Effect::Fatal : Effect::Unknown;
  throw StoreFailure(ErrorCode::Unavailable, "a simulated commit failed",
                     fate == CommitFate::FailBeforeLanding ? Effect::NotStored : doubt);
}

[[noreturn]] void throwDiskFull() {
  throw StoreFailure(ErrorCode::Full, "the simulated disk is full");
}

using LogFiles = std::array<std::optional<SimFile>, 2>;

}  // namespace

struct DiskImage {
  Contents contents;
  LogFiles logs;
  std::uint64_t used = 0;
};

struct SimStore::Disk {
  /// `crashesAtStart` is what `crashes` was when the connection was made.
  void checkConnected(std::uint64_t crashesAtStart) const {
    if (crashesAtStart == crashes) return;
    throw StoreFailure(ErrorCode::Stopped, "the node has crashed", Effect::Fatal);
  }

  std::string name;
  Random random{0};
  LogFiles logs;
  bool awaited = true;
  /// Held throughout a write transaction, which changes the contents in place.
  std::recursive_mutex mutex;
  /// Shared with the readers. A writer that finds any makes its own copy.
  std::shared_ptr<Contents> contents = std::make_shared<Contents>();
  /// The changes to `contents` that are not committed. Null unless a write transaction is open.
  const std::vector<Change>* uncommitted = nullptr;
  /// Tells this disk from those that it replaced, as a file's inode does.
  std::uint64_t identity = 1;
  std::uint64_t used = 0;
  std::uint64_t commits = 0;
  std::uint64_t crashes = 0;
  std::uint64_t capacity = std::numeric_limits<std::uint64_t>::max();
  std::function<CommitFate()> decide;
};

class SimStore::Log final : public LogFile {
 public:
  Log(std::shared_ptr<Disk> disk, unsigned index)
      : disk_(std::move(disk)), index_(index), crashes_(disk_->crashes) {}

  std::size_t read(std::uint64_t offset, std::span<char> into) override {
    const std::scoped_lock lock(disk_->mutex);
    const std::string_view contents = file().contents();
    return offset < contents.size() ? contents.copy(into.data(), into.size(), offset) : 0;
  }
  void sync() override {
    const std::scoped_lock lock(disk_->mutex);
    file().sync();
  }
  std::uint64_t size() override {
    const std::scoped_lock lock(disk_->mutex);
    return file().contents().size();
  }
  void lengthen(std::uint64_t size) override {
    const std::uint64_t end = this->size() / logPageSize * logPageSize;
    write(end, std::string(size - end, '\0'));
  }
  void clear() override {
    const std::scoped_lock lock(disk_->mutex);
    file().clear();
  }

  void write(std::uint64_t offset, std::string_view pages) override {
    const std::scoped_lock lock(disk_->mutex);
    if (disk_->awaited && disk_->used + pages.size() > disk_->capacity) throwDiskFull();
    file().sync();
    file().write(offset, pages);
    const CommitFate fate = disk_->decide ? disk_->decide() : CommitFate::Ok;
    if (isLanding(fate)) {
      file().sync();
    } else if (fate == CommitFate::FailBeforeLanding) {
      file().revert();
    } else {
      file().tear(disk_->random);
    }
    throwUnlessOk(fate);
  }

 private:
  SimFile& file() {
    disk_->checkConnected(crashes_);
    std::optional<SimFile>& file = disk_->logs.at(index_);
    if (!file) throw StoreFailure(ErrorCode::Unavailable, "a file was removed", Effect::Fatal);
    return *file;
  }

  std::shared_ptr<Disk> disk_;
  unsigned index_;
  std::uint64_t crashes_;
};

class SimStore::Connection final : public KeyValueStore, private View<WriteTransaction> {
 public:
  explicit Connection(std::shared_ptr<Disk> disk)
      : disk_(std::move(disk)), crashes_(disk_->crashes) {
    disk_->awaited = true;
  }

  const std::string& name() const override { return disk_->name; }

  FileIdentity identity() const override {
    const std::scoped_lock lock(disk_->mutex);
    return {disk_->identity, std::hash<std::string>()(disk_->name)};
  }

  std::unique_ptr<ReadTransaction> beginRead() override {
    const std::scoped_lock lock(disk_->mutex);
    checkConnected();
    return std::make_unique<Reader>(*disk_);
  }

  WriteTransaction& beginWrite() override {
    std::unique_lock lock(disk_->mutex);
    checkConnected();
    if (disk_->contents.use_count() > 1) {
      disk_->contents = std::make_shared<Contents>(*disk_->contents);
    }
    contents_ = disk_->contents;
    version_ = disk_->commits + 1;
    used_ = disk_->used;
    disk_->uncommitted = &undo_;
    writing_ = std::move(lock);
    return *this;
  }

  std::uint64_t usedBytes() override {
    const std::scoped_lock lock(disk_->mutex);
    return disk_->used;
  }

  bool claimRoom(std::uint64_t bytes) override {
    const std::scoped_lock lock(disk_->mutex);
    return disk_->used + bytes <= disk_->capacity;
  }

  std::unique_ptr<LogFile> openLog(unsigned index, LogFile::Mode mode) override {
    const std::scoped_lock lock(disk_->mutex);
    checkConnected();
    std::optional<SimFile>& file = disk_->logs.at(index);
    if (!file && mode == LogFile::Mode::Write) file.emplace();
    return file ? std::make_unique<Log>(disk_, index) : nullptr;
  }

  void announceCommit(bool awaited) override {
    const std::scoped_lock lock(disk_->mutex);
    disk_->awaited = awaited;
  }

 private:
  class Reader final : public View<ReadTransaction> {
   public:
    explicit Reader(Disk& disk) : disk_(disk) {
      contents_ = disk.contents;
      version_ = disk.commits;
    }
    ~Reader() override {
      const std::scoped_lock lock(disk_.mutex);
      contents_.reset();
    }

   private:
    Disk& disk_;
  };

  void checkConnected() const { disk_->checkConnected(crashes_); }

  void put(std::string_view key, std::string_view value) override {
    std::string copy(value);
    erase(key);
    used_ += key.size() + copy.size();
    contents_->emplace(undo_.back().key, std::move(copy));
  }
  void append(std::string_view key, std::string_view value) override { put(key, value); }

  void erase(std::string_view key) override {
    Change& change = undo_.emplace_back();
    change.key = key;
    change.old = contents_->extract(change.key);
    if (change.old) used_ -= key.size() + change.old.mapped().size();
  }

  std::uint64_t commit() override {
    const CommitFate fate = disk_->decide ? disk_->decide() : CommitFate::Ok;
    checkConnected();
    if (disk_->awaited && used_ > disk_->capacity && used_ > disk_->used) throwDiskFull();
    if (isLanding(fate)) {
      undo_.clear();
      disk_->used = used_;
      disk_->commits = version_;
    }
    abort();
    throwUnlessOk(fate);
    return used_;
  }

  void abort() noexcept override {
    for (; !undo_.empty(); undo_.pop_back()) {
      contents_->erase(undo_.back().key);
      contents_->insert(std::move(undo_.back().old));
    }
    if (writing_) disk_->uncommitted = nullptr;
    contents_.reset();
    writing_ = {};
  }

  std::shared_ptr<Disk> disk_;
  std::uint64_t crashes_;
  std::unique_lock<std::recursive_mutex> writing_;
  std::vector<Change> undo_;
  std::uint64_t used_ = 0;
};

SimStore::SimStore(std::string name, std::uint64_t seed) : disk_(std::make_shared<Disk>()) {
  disk_->random = Random(seed);
  disk_->name = std::move(name);
}

std::shared_ptr<KeyValueStore> SimStore::connect() {
  const std::scoped_lock lock(disk_->mutex);
  return std::make_shared<Connection>(disk_);
}

void SimStore::kill() {
  const std::scoped_lock lock(disk_->mutex);
  ++disk_->crashes;
}

void SimStore::crash() {
  const std::scoped_lock lock(disk_->mutex);
  ++disk_->crashes;
  for (std::optional<SimFile>& file : disk_->logs) {
    if (file) file->cutPower(disk_->random);
  }
}

std::shared_ptr<const DiskImage> SimStore::backup() const {
  const std::scoped_lock lock(disk_->mutex);
  auto image = std::make_shared<DiskImage>();
  image->contents = *disk_->contents;
  image->used = disk_->used;
  image->logs = disk_->logs;
  for (std::optional<SimFile>& file : image->logs) {
    if (file) file->revert();
  }
  if (disk_->uncommitted == nullptr) return image;
  for (auto change = disk_->uncommitted->rbegin(); change != disk_->uncommitted->rend(); ++change) {
    image->contents.erase(change->key);
    if (change->old) image->contents.emplace(change->key, change->old.mapped());
  }
  return image;
}

void SimStore::replace(const DiskImage* image) {
  const std::scoped_lock lock(disk_->mutex);
  ++disk_->crashes;
  ++disk_->identity;
  disk_->contents = std::make_shared<Contents>(image != nullptr ? image->contents : Contents());
  disk_->logs = image != nullptr ? image->logs : LogFiles();
  disk_->uncommitted = nullptr;
  disk_->used = image != nullptr ? image->used : 0;
}

void SimStore::onCommit(std::function<CommitFate()> decide) {
  const std::scoped_lock lock(disk_->mutex);
  disk_->decide = std::move(decide);
}

bool SimStore::commitIsAwaited() const {
  const std::scoped_lock lock(disk_->mutex);
  return disk_->awaited;
}

std::optional<SimFile>& SimStore::logFile(unsigned index) { return disk_->logs.at(index); }

void SimStore::setCapacity(std::uint64_t bytes) {
  const std::scoped_lock lock(disk_->mutex);
  disk_->capacity = bytes;
}

std::uint64_t SimStore::usedBytes() const {
  const std::scoped_lock lock(disk_->mutex);
  return disk_->used;
}

std::uint64_t SimStore::commits() const {
  const std::scoped_lock lock(disk_->mutex);
  return disk_->commits;
}

}  // namespace perdure::detail
