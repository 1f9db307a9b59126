#include "perdure/journal/postgres/notifier.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail::pg {
namespace {

constexpr std::size_t bucketNameSize = 3;
constexpr int reconnectMilliseconds = 200;
/// How soon a listener notices a commit that did not notify, or that the other sessions have moved.
constexpr std::chrono::milliseconds lookEvery(1000);
/// The first half of the advisory lock that marks a listener. The second is the schema's hash.
constexpr std::int64_t listenerLock = 0x7065726c;

std::size_t bucketOf(std::string_view name) {
  return XXH3_64bits(name.data(), name.size()) % Notification::bucketCount;
}

void appendBucketName(std::string& out, std::size_t bucket) {
  for (const int shift : {8, 4, 0}) out += "0123456789abcdef"[bucket >> shift & 15];
}

/// Channels belong to the database, which several journals may share.
std::string channelOf(const StoreInfo& store) {
  return fmt::format("perdure_{:016x}", XXH3_64bits(store.id.data(), store.id.size()));
}

}  // namespace

void Notification::add(std::string_view name) { buckets_.set(bucketOf(name)); }

void Notification::send(Connection& connection, const StoreInfo& store) const {
  invariant(connection.inTransaction(), "listeners are notified by the commit of the events");
  if (buckets_.none()) return;
  std::string payload;
  for (std::size_t bucket = 0; bucket < bucketCount; ++bucket) {
    if (buckets_[bucket]) appendBucketName(payload, bucket);
  }
  // From a half on, the server adds a warning to commits, which would put their outcome in doubt.
  const Rows sent =
      connection.query("select pg_notify($1, $2) where pg_notification_queue_usage() < 0.25",
                       {Text{channelOf(store)}, Text{payload}});
  if (sent.empty()) connection.execute("update store set unannounced = unannounced + 1");
}

void endStalledListeners(Connection& connection) {
  connection.query(R"(
      with stalled as materialized (
        select a.pid from pg_locks l, pg_stat_get_activity(l.pid) a
        where l.locktype = 'advisory' and l.objsubid = 2 and l.classid = $1::oid
          and l.objid = hashtext($2)::oid and a.wait_event = 'ClientWrite'
          and a.usesysid = (select oid from pg_roles where rolname = current_user)
          and a.datid = (select oid from pg_database where datname = current_database()))
      select pg_terminate_backend(pid) from stalled)",
                   {listenerLock, Text{connection.address().schema}});
}

NotificationListener::NotificationListener(SessionPool& sessions, Platform& platform)
    : sessions_(sessions), platform_(platform), stopFd_(::eventfd(0, EFD_CLOEXEC)) {
  if (stopFd_ < 0) {
    throw StoreFailure(ErrorCode::Unavailable, "could not open the PostgreSQL journal: eventfd: " +
                                                   std::generic_category().message(errno));
  }
}

NotificationListener::~NotificationListener() {
  ::eventfd_write(stopFd_, 1);
  thread_.reset();
  ::close(stopFd_);
}

Watchers::Watch NotificationListener::watch(std::string_view name) {
  std::call_once(started_, [&] {
    thread_ = platform_.makeWorkers("perdure-listen", 1);
    thread_->post([this] { run(); });
  });
  std::string bucket;
  appendBucketName(bucket, bucketOf(name));
  return {watchers_, Watchers::Topic::Tag, std::move(bucket)};
}

bool NotificationListener::awaitInput(int socket, int milliseconds) const {
  std::array watched{pollfd{stopFd_, POLLIN, 0}, pollfd{socket, POLLIN, 0}};
  ::poll(watched.data(), watched.size(), milliseconds);
  return watched[0].revents == 0;
}

void NotificationListener::deliver(Connection& connection) {
  for (const std::string& payload : connection.takeNotifications()) {
    for (std::size_t at = 0; at < payload.size(); at += bucketNameSize) {
      watchers_.notify(Watchers::Topic::Tag, std::string_view(payload).substr(at, bucketNameSize));
    }
  }
}

void NotificationListener::listen(SessionPool::Slot& slot) {
  Connection& connection = *slot.connection;
  connection.query("select pg_advisory_lock_shared($1::int, hashtext($2))",
                   {listenerLock, Text{connection.address().schema}});
  connection.executeFormatted("listen %I", channelOf(sessions_.store()));
  // Unknown at first, because whatever was committed before now went unheard.
  std::optional<std::uint64_t> unannounced;
  Duration lookAt{};
  do {
    if (platform_.monotonic() >= lookAt) {
      const std::uint64_t count =
          connection.query("select unannounced from store").front().number(0);
      connection.requireWritable();
      if (std::exchange(unannounced, count) != count) watchers_.notifyAll();
      lookAt = platform_.monotonic() + lookEvery;
    }
    deliver(connection);
  } while (awaitInput(connection.socket(), static_cast<int>(lookEvery.count())) &&
           slot.appenderSerial == sessions_.appenderSerial());
}

void NotificationListener::run() {
  SessionPool::Slot slot;
  do {
    const Result<void> outcome =
        attempt([&] { sessions_.use(slot, [&](Connection&) { listen(slot); }); });
    if (!outcome && outcome.error().code == ErrorCode::Stopped) return watchers_.notifyAll();
  } while (awaitInput(-1, reconnectMilliseconds));
}

}  // namespace perdure::detail::pg
