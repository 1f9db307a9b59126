#include "perdure/journal/postgres/postgres_journal.hpp"

#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/postgres/appender.hpp"
#include "perdure/journal/postgres/bookmark_table.hpp"
#include "perdure/journal/postgres/erasure.hpp"
#include "perdure/journal/postgres/generations.hpp"
#include "perdure/journal/postgres/indexes.hpp"
#include "perdure/journal/postgres/maintenance.hpp"
#include "perdure/journal/postgres/notifier.hpp"
#include "perdure/journal/postgres/partitions.hpp"
#include "perdure/journal/postgres/reads.hpp"
#include "perdure/journal/postgres/type_cache.hpp"
#include "perdure/runtime/detail/run_on.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail {
namespace pg {
namespace {

/// More let more actors recover at once, and take more of the server's connections (`postgres`).
constexpr unsigned readerSessions = 4;

class PostgresJournal final : public Journal {
 public:
  PostgresJournal(DatabaseAddress address, Platform& platform, Logger& logger)
      : sessions_(std::move(address), platform, logger),
        listener_(sessions_, platform),
        leases_(sessions_, platform, logger),
        appender_(sessions_, platform),
        maintainer_(platform.makeWorkers("perdure-upkeep", 1)),
        readers_(platform.makeWorkers("perdure-read", readerSessions)) {}

  std::string_view storeId() const override { return sessions_.store().id; }
  Generation generation() const override { return sessions_.lineage().current(); }
  JournalStats stats() const override { return appender_.stats(); }
  Leases* leases() override { return &leases_; }
  /// The size of a database is its operator's to limit.
  Result<void> checkRoom() const override { return {}; }
  void onStopped(std::function<void(Error)> stopped) override {
    sessions_.onStopped(std::move(stopped));
  }

  void append(std::shared_ptr<WriteBatch> batch, std::function<void()> done) override {
    appender_.append(std::move(batch), std::move(done));
  }

  Task<Result<void>> saveSnapshot(std::string key, std::uint64_t epoch,
                                  Snapshot snapshot) override {
    return runOn(*maintainer_, [this, key = std::move(key), epoch, snapshot = std::move(snapshot)] {
      return attempt([&] { pg::saveSnapshot(sessions_, key, epoch, snapshot); });
    });
  }

  Task<Result<void>> deleteEvents(std::string key, std::uint64_t epoch,
                                  std::uint64_t upTo) override {
    return runOn(*maintainer_, [this, key = std::move(key), epoch, upTo] {
      return attempt([&] { pg::deleteEvents(sessions_, key, epoch, upTo); });
    });
  }

  Task<Result<void>> eraseDeleted() override {
    for (std::optional<std::string> after = ""; after;) {
      co_await yield();
      auto erasing = eraseAfter(*after);
      PERDURE_TRY(after, co_await erasing);
    }
    co_return {};
  }

  Task<Result<std::string>> pinPeerStore(std::string peer, std::string store,
                                         bool replace) override {
    return runOn(
        *maintainer_,
        [this, peer = std::move(peer), store = std::move(store), replace]() -> Result<std::string> {
          PERDURE_DO(checkPeerStore(peer, store));
          return attempt([&] {
            std::string known;
            sessions_.maintain([&](Connection& connection) {
              Transaction transaction(connection);
              known = pg::pinPeerStore(connection, peer, store, replace);
              transaction.commit();
            });
            return known;
          });
        });
  }

  Task<Result<void>> changeBookmarks(std::vector<BookmarkChange> changes) override {
    return runOn(*maintainer_, [this, changes = std::move(changes)]() -> Result<void> {
      PERDURE_DO(checkBookmarks(changes));
      return attempt([&] {
        sessions_.maintain([&](Connection& connection) {
          Transaction transaction(connection);
          pg::changeBookmarks(connection, changes);
          transaction.commit();
        });
      });
    });
  }

  Task<Result<std::vector<Bookmark>>> bookmarks(std::string prefix, std::string after,
                                                std::size_t limit) override {
    return query(readBookmarks, std::move(prefix), std::move(after), limit);
  }

  Task<Result<Provenance>> provenance(Sequence sequence, std::string name) override {
    return query(readProvenance, sessions_.lineage(), sequence, std::move(name));
  }

  Task<Result<Head>> head(std::string key) override {
    const std::uint32_t partition = leases_.partitionOf(ActorKey(key));
    return query(readHead, std::move(key), partition, sessions_.holder());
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

  Task<Result<void>> waitForTag(std::string tag, std::uint64_t after) override {
    return waitFor(readLastPosition, std::move(tag), after);
  }
  Task<Result<void>> waitForEvents(std::string key, std::uint64_t after) override {
    return waitFor(readLastEvent, std::move(key), after);
  }

 private:
  Task<Result<std::optional<std::string>>> eraseAfter(std::string after) {
    return runOn(*maintainer_, [this, after = std::move(after)] {
      return attempt([&] {
        std::optional<std::string> last;
        sessions_.maintain([&](Connection& session) { last = pg::eraseDeleted(session, after); });
        return last;
      });
    });
  }

  /// Calls `read` with a connection and `arguments`, on a reader's thread.
  template <class T, class... Parameters, class... Arguments>
  Task<Result<T>> query(T (*read)(Connection&, Parameters...), Arguments... arguments) {
    return runOn(*readers_, [this, read, ... arguments = std::move(arguments)] {
      return attempt([&] {
        T value{};
        sessions_.read([&](Connection& connection) { value = read(connection, arguments...); });
        return value;
      });
    });
  }

  Task<Result<void>> waitFor(std::uint64_t (*readLast)(Connection&, std::string_view),
                             std::string name, std::uint64_t after) {
    Watchers::Watch watch = listener_.watch(name);
    PERDURE_TRY(const std::uint64_t last, co_await query(readLast, name));
    if (last > after) co_return {};
    co_return co_await watch.wait();
  }

  TypeCache types_;
  // Each of the others has threads that use the session pool until it is destroyed.
  SessionPool sessions_;
  NotificationListener listener_;
  PostgresLeases leases_;
  Appender appender_;
  std::unique_ptr<Workers> maintainer_;
  std::unique_ptr<Workers> readers_;
};

}  // namespace
}  // namespace pg

Result<std::unique_ptr<Journal>> openPostgresJournal(std::string_view address, Platform& platform,
                                                     Logger& logger) {
  PERDURE_GET(const pg::DatabaseAddress parsed, pg::DatabaseAddress::parse(address));
  return pg::attempt([&]() -> std::unique_ptr<Journal> {
    return std::make_unique<pg::PostgresJournal>(parsed, platform, logger);
  });
}

Result<Generation> branchPostgresJournal(std::string_view address, Platform& platform) {
  PERDURE_GET(const pg::DatabaseAddress parsed, pg::DatabaseAddress::parse(address));
  return pg::attempt([&] {
    pg::Connection connection(parsed, pg::Connection::Access::ReadWrite);
    pg::requireDurability(connection);
    pg::Transaction transaction(connection);
    pg::requireStore(connection);
    const pg::StoreInfo store = pg::findOrCreateStore(connection, {});
    const Lineage lineage = pg::beginGeneration(connection, store, platform);
    transaction.commit();
    return lineage.current();
  });
}

}  // namespace perdure::detail
