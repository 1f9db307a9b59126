// A journal that only looks. It takes no lock, lease or partition, so nodes come and go beside it.
#include <fmt/format.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/postgres/bookmark_table.hpp"
#include "perdure/journal/postgres/generations.hpp"
#include "perdure/journal/postgres/indexes.hpp"
#include "perdure/journal/postgres/postgres_journal.hpp"
#include "perdure/journal/postgres/reads.hpp"
#include "perdure/journal/postgres/type_cache.hpp"
#include "perdure/runtime/detail/run_on.hpp"

namespace perdure::detail {
namespace pg {
namespace {

class ReadOnlyJournal final : public Journal {
 public:
  ReadOnlyJournal(DatabaseAddress address, Platform& platform)
      : address_(std::move(address)), readers_(platform.makeWorkers("perdure-read", sessions)) {
    std::unique_ptr<Connection> connection = connect(Connection::Route::Unchecked);
    const StoreInfo store = requireStore(*connection);
    if (!store.hasIndexes()) {
      connection->refuse(ErrorCode::Invalid,
                         "its tables are of release 0.1, and reading cannot migrate them: copy it "
                         "with `perdure journal backup`, and open the copy");
    }
    lineage_ = readLineage(*connection, store);
    usedBytes_ = usedBytes(*connection);
    idle_.push_back(std::move(connection));
  }

  std::string_view storeId() const override { return lineage_.storeId; }
  Generation generation() const override { return lineage_.current(); }
  JournalStats stats() const override { return {.usedBytes = usedBytes_}; }
  bool isReadOnly() const override { return true; }
  void onStopped(std::function<void(Error)>) override {}

  Result<bool> refresh() override {
    const Result<std::uint64_t> used = withSession([this](Connection& connection) {
      requireSameStore(connection);
      return usedBytes(connection);
    });
    if (used) return usedBytes_.exchange(*used) != *used;
    // A server that is away may come back, and each read says meanwhile that it is away.
    if (used.error().code == ErrorCode::Unavailable) return false;
    return fail(used.error());
  }

  Task<Result<std::vector<Bookmark>>> bookmarks(std::string prefix, std::string after,
                                                std::size_t limit) override {
    return query(readBookmarks, std::move(prefix), std::move(after), limit);
  }
  Task<Result<Provenance>> provenance(Sequence sequence, std::string name) override {
    return query(readProvenance, lineage_, sequence, std::move(name));
  }
  Task<Result<Head>> head(std::string key) override {
    return query(readHead, std::move(key), std::uint32_t{0}, noHolder);
  }
  Task<Result<Chunk>> read(std::string key, Stream stream, std::uint64_t from, std::uint64_t to,
                           std::size_t maxBytes) override {
    return query(readRecords, std::move(key), stream, from, to, maxBytes);
  }
  Task<Result<Chunk>> readUnchecked(std::string key, std::uint64_t number) override {
    return query(readUncheckedEvent, std::move(key), number);
  }
  Task<Result<const Schema*>> schema(std::uint64_t fingerprint) override {
    if (const Schema* known = types_.find(fingerprint)) co_return known;
    PERDURE_TRY(const Schema* type, co_await query(readType, fingerprint));
    co_return types_.keep(fingerprint, type);
  }
  Task<Result<Snapshot>> loadSnapshot(std::string key, std::uint64_t number) override {
    return query(readSnapshot, std::move(key), number);
  }
  Task<Result<std::vector<std::string>>> kinds() override { return query(readKinds); }
  Task<Result<std::vector<std::string>>> names(std::string kind, std::string after,
                                               std::size_t limit) override {
    return query(readNames, std::move(kind), std::move(after), limit);
  }
  Task<Result<std::vector<WakeEntry>>> wakeEntries(std::string kind, std::optional<WakeEntry> after,
                                                   std::size_t limit) override {
    return query(readWakeEntries, std::move(kind), std::move(after), limit);
  }
  Task<Result<std::vector<IndexRow>>> readIndex(IndexRange range, std::size_t limit) override {
    return query(readIndexRows, std::move(range), limit);
  }
  Task<Result<std::uint64_t>> lastPosition(std::string tag) override {
    return query(readLastPosition, std::move(tag));
  }
  Task<Result<std::vector<TaggedEvent>>> readTag(std::string tag, std::uint64_t after,
                                                 std::size_t limit, bool skipDeleted) override {
    return query(readTagged, std::move(tag), after, limit, skipDeleted);
  }

  Result<void> checkRoom() const override { return fail(refusal()); }
  void append(std::shared_ptr<WriteBatch> batch, std::function<void()> done) override {
    for (std::size_t index = 0; index < batch->writes.size(); ++index) {
      batch->failures.push_back({index, refusal()});
    }
    done();
  }
  Task<Result<std::string>> pinPeerStore(std::string, std::string, bool) override {
    co_return fail(refusal());
  }
  Task<Result<void>> changeBookmarks(std::vector<BookmarkChange>) override { return refuse(); }
  Task<Result<void>> saveSnapshot(std::string, std::uint64_t, Snapshot) override {
    return refuse();
  }
  Task<Result<void>> deleteEvents(std::string, std::uint64_t, std::uint64_t) override {
    return refuse();
  }
  Task<Result<void>> eraseDeleted() override { return refuse(); }
  Task<Result<void>> waitForTag(std::string, std::uint64_t) override { return refuse(); }
  Task<Result<void>> waitForEvents(std::string, std::uint64_t) override { return refuse(); }

 private:
  static constexpr unsigned sessions = 2;
  /// Those of nodes are even.
  static constexpr std::int64_t noHolder = -1;

  Error refusal() const {
    return {ErrorCode::Invalid, fmt::format("{} is open for reading only", address_.name)};
  }
  Task<Result<void>> refuse() const { co_return fail(refusal()); }

  std::unique_ptr<Connection> connect(Connection::Route route) const {
    auto connection = std::make_unique<Connection>(address_, Connection::Access::ReadOnly, route);
    connection->execute("set default_transaction_read_only = on");
    return connection;
  }

  void requireSameStore(Connection& connection) const {
    if (readLineage(connection, requireStore(connection)) == lineage_) return;
    connection.refuse(ErrorCode::Invalid,
                      "it has been replaced, or has begun a new generation: open it again");
  }

  std::unique_ptr<Connection> takeIdle() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  /// An idle session may have been lost meanwhile, and `work` is then run again on the next.
  template <class F>
  Result<std::invoke_result_t<const F&, Connection&>> withSession(const F& work) {
    while (true) {
      std::unique_ptr<Connection> connection = takeIdle();
      const bool fresh = connection == nullptr;
      if (fresh) {
        PERDURE_GET(connection, attempt([this] { return connect(Connection::Route::Checked); }));
        PERDURE_DO(attempt([&] { requireSameStore(*connection); }));
      }
      auto outcome = attempt([&] { return work(*connection); });
      if (connection->usable()) {
        const std::scoped_lock lock(mutex_);
        idle_.push_back(std::move(connection));
        return outcome;
      }
      if (fresh) return outcome;
    }
  }

  template <class T, class... Parameters, class... Arguments>
  Task<Result<T>> query(T (*read)(Connection&, Parameters...), Arguments... arguments) {
    return runOn(*readers_, [this, read, ... arguments = std::move(arguments)] {
      return withSession([&](Connection& connection) { return read(connection, arguments...); });
    });
  }

  const DatabaseAddress address_;
  Lineage lineage_;
  std::atomic<std::uint64_t> usedBytes_ = 0;
  TypeCache types_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
  /// Last, so that its jobs end before the rest goes.
  std::unique_ptr<Workers> readers_;
};

}  // namespace
}  // namespace pg

Result<std::unique_ptr<Journal>> openReadOnlyPostgresJournal(std::string_view address,
                                                             Platform& platform) {
  PERDURE_GET(const pg::DatabaseAddress parsed, pg::DatabaseAddress::parse(address));
  return pg::attempt([&]() -> std::unique_ptr<Journal> {
    return std::make_unique<pg::ReadOnlyJournal>(parsed, platform);
  });
}

}  // namespace perdure::detail
