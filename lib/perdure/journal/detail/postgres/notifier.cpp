#include "perdure/journal/detail/postgres/notifier.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace perdure::detail::pg {
namespace {

constexpr std::size_t bucketNameSize = 3;
constexpr int reconnectMilliseconds = 200;
/// How soon a listener notices, without a query, that the other sessions have moved.
constexpr int alignMilliseconds = 1000;

std::size_t bucketOf(std::string_view name) {
  return XXH3_64bits(name.data(), name.size()) % News::bucketCount;
}

void appendBucketName(std::string& out, std::size_t bucket) {
  for (const int shift : {8, 4, 0}) out += "0123456789abcdef"[bucket >> shift & 15];
}

/// Channels belong to the database, which several journals may share.
std::string channelOf(const Store& store) {
  return fmt::format("perdure_{:016x}", XXH3_64bits(store.id.data(), store.id.size()));
}

}  // namespace

void News::add(std::string_view name) { buckets_.set(bucketOf(name)); }

void News::send(Connection& connection, const Store& store) const {
  if (buckets_.none()) return;
  std::string payload;
  for (std::size_t bucket = 0; bucket < bucketCount; ++bucket) {
    if (buckets_[bucket]) appendBucketName(payload, bucket);
  }
  connection.query("select pg_notify($1, $2)", {Text{channelOf(store)}, Text{payload}});
}

Listener::Listener(Link& link, Platform& platform)
    : link_(link), platform_(platform), stopFd_(::eventfd(0, EFD_CLOEXEC)) {
  if (stopFd_ < 0) {
    throw StoreFailure(ErrorCode::Unavailable, "could not open the PostgreSQL journal: eventfd: " +
                                                   std::generic_category().message(errno));
  }
}

Listener::~Listener() {
  ::eventfd_write(stopFd_, 1);
  thread_.reset();
  ::close(stopFd_);
}

Watchers::Watch Listener::watch(std::string_view name) {
  std::call_once(started_, [&] {
    thread_ = platform_.makeWorkers("perdure-listen", 1);
    thread_->post([this] { run(); });
  });
  std::string bucket;
  appendBucketName(bucket, bucketOf(name));
  return {watchers_, Watchers::Topic::Tag, std::move(bucket)};
}

bool Listener::awaitNews(int socket, int milliseconds) const {
  std::array watched{pollfd{stopFd_, POLLIN, 0}, pollfd{socket, POLLIN, 0}};
  ::poll(watched.data(), watched.size(), milliseconds);
  return watched[0].revents == 0;
}

void Listener::listen(Link::Slot& slot) {
  Connection& connection = *slot.connection;
  connection.executeFormatted("listen %I", channelOf(link_.store()));
  // Whatever was committed before now went unheard.
  watchers_.notifyAll();
  do {
    for (const std::string& payload : connection.takeNotifications()) {
      for (std::size_t at = 0; at < payload.size(); at += bucketNameSize) {
        watchers_.notify(Watchers::Topic::Tag,
                         std::string_view(payload).substr(at, bucketNameSize));
      }
    }
  } while (awaitNews(connection.socket(), alignMilliseconds) &&
           slot.generation == link_.generation());
}

void Listener::run() {
  Link::Slot slot;
  do {
    const Result<void> outcome =
        attempt([&] { link_.use(slot, [&](Connection&) { listen(slot); }); });
    if (!outcome && outcome.error().code == ErrorCode::Stopped) return watchers_.notifyAll();
  } while (awaitNews(-1, reconnectMilliseconds));
}

}  // namespace perdure::detail::pg
