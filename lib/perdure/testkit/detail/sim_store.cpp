#include "perdure/testkit/detail/sim_store.hpp"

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

}  // namespace

struct DiskImage {
  Contents contents;
  std::uint64_t used = 0;
};

struct SimStore::Disk {
  std::string name;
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

class SimStore::Connection final : public KeyValueStore, private View<WriteTransaction> {
 public:
  explicit Connection(std::shared_ptr<Disk> disk)
      : disk_(std::move(disk)), crashes_(disk_->crashes) {}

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

  void checkConnected() const {
    if (crashes_ == disk_->crashes) return;
    throw StoreFailure(ErrorCode::Stopped, "the node has crashed", Effect::Fatal);
  }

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
    if (used_ > disk_->capacity && used_ > disk_->used) {
      throw StoreFailure(ErrorCode::Full, "the simulated disk is full");
    }
    if (fate == CommitFate::Ok || fate == CommitFate::FailAfterLanding ||
        fate == CommitFate::FatalAfterLanding) {
      undo_.clear();
      disk_->used = used_;
      disk_->commits = version_;
    }
    abort();
    if (fate == CommitFate::Ok) return used_;
    const bool fatal = fate == CommitFate::Fatal || fate == CommitFate::FatalAfterLanding;
    const Effect doubt = fatal ? Effect::Fatal : Effect::Unknown;
    throw StoreFailure(ErrorCode::Unavailable, "a simulated commit failed",
                       fate == CommitFate::FailBeforeLanding ? Effect::NotStored : doubt);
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

SimStore::SimStore(std::string name) : disk_(std::make_shared<Disk>()) {
  disk_->name = std::move(name);
}

std::shared_ptr<KeyValueStore> SimStore::connect() {
  const std::scoped_lock lock(disk_->mutex);
  return std::make_shared<Connection>(disk_);
}

void SimStore::crash() {
  const std::scoped_lock lock(disk_->mutex);
  ++disk_->crashes;
}

std::shared_ptr<const DiskImage> SimStore::backup() const {
  const std::scoped_lock lock(disk_->mutex);
  auto image = std::make_shared<DiskImage>();
  image->contents = *disk_->contents;
  image->used = disk_->used;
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
  disk_->uncommitted = nullptr;
  disk_->used = image != nullptr ? image->used : 0;
}

void SimStore::onCommit(std::function<CommitFate()> decide) {
  const std::scoped_lock lock(disk_->mutex);
  disk_->decide = std::move(decide);
}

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
