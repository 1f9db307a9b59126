#include "perdure/journal/postgres/session_pool.hpp"

#include <fmt/format.h>

#include <utility>

#include "perdure/core/detail/logger.hpp"
#include "perdure/journal/postgres/generations.hpp"
#include "perdure/runtime/detail/platform.hpp"

namespace perdure::detail::pg {
namespace {

/// For this long after a failure to connect, calls get the same error at once. So a queue of them
/// drains, instead of each waiting for its own timeout.
constexpr Duration pauseAfterRefusal = std::chrono::milliseconds(100);
constexpr int roundsToJoinAppender = 4;
/// One statement may delete years of events.
constexpr int maintenanceTimeoutFactor = 20;

// The idle timeout bounds how long a paused node holds its locks. The TCP settings let the server
// notice a machine that has gone. Setting synchronous_commit to its own value keeps a reloaded
// configuration from changing what `requireDurability` checked.
constexpr Sql nodeSettings = R"(
    set idle_in_transaction_session_timeout = '5s';
    set tcp_keepalives_idle = 5; set tcp_keepalives_interval = 2; set tcp_user_timeout = '15s';
    select set_config('synchronous_commit', current_setting('synchronous_commit'), false))";

std::unique_ptr<Connection> connectAsNode(const DatabaseAddress& address, Connection::Route route) {
  auto connection = std::make_unique<Connection>(address, Connection::Access::ReadWrite, route);
  connection->execute(nodeSettings);
  requireDurability(*connection);
  return connection;
}

}  // namespace

SessionPool::SessionPool(DatabaseAddress address, Platform& platform, Logger& logger)
    : address_(std::move(address)),
      platform_(platform),
      logger_(logger),
      holder_(bits(platform.entropy() >> 2 << 1)) {
  std::unique_ptr<Connection> connection = connectAsNode(address_, Connection::Route::Unchecked);
  {
    Transaction transaction(*connection);
    store_ = findOrCreateStore(*connection, Lineage::draw(platform).storeId);
    const bool copy = isCopy(*connection, store_);
    lineage_ =
        copy ? beginGeneration(*connection, store_, platform) : readLineage(*connection, store_);
    markOpen(*connection);
    transaction.commit();
    if (copy) logger.warning(fmt::format("{}: {}", address_.name, describeBranching(lineage_)));
  }
  takeOver(*connection, holder_);
  appender_.slot = {std::move(connection), ++appenderSerial_};
}

void SessionPool::onStopped(std::function<void(Error)> stopped) {
  const std::scoped_lock lock(mutex_);
  onStopped_ = std::move(stopped);
}

void SessionPool::stop(std::string_view why) {
  const Error error(ErrorCode::Stopped, fmt::format("{}: {}", address_.name, why));
  std::function<void(Error)> tell;
  {
    const std::scoped_lock lock(mutex_);
    stopped_ = error;
    tell = std::exchange(onStopped_, nullptr);
  }
  logger_.error(error.message);
  if (tell) tell(error);
  throw StoreFailure(error.code, error.message);
}

void SessionPool::refuseIfStopped() {
  const std::scoped_lock lock(mutex_);
  if (stopped_) throw StoreFailure(stopped_->code, stopped_->message);
}

std::unique_ptr<Connection> SessionPool::connect() {
  {
    const std::scoped_lock lock(mutex_);
    if (lastRefusal_ && platform_.monotonic() < retryAt_) {
      throw StoreFailure(ErrorCode::Unavailable, lastRefusal_->message);
    }
  }
  auto connection = attempt([&] { return connectAsNode(address_, Connection::Route::Checked); });
  std::optional<Error> before;
  {
    const std::scoped_lock lock(mutex_);
    before = std::exchange(lastRefusal_, std::nullopt);
    if (!connection) lastRefusal_ = connection.error();
    retryAt_ = platform_.monotonic() + pauseAfterRefusal;
  }
  if (connection) return std::move(*connection);
  const std::string& why = connection.error().message;
  if (!before || before->message != why) logger_.warning(why);
  // Whatever the reason, it worked once, and an operator can make it work again.
  throw StoreFailure(ErrorCode::Unavailable, why);
}

void SessionPool::takeOver(Connection& connection, std::int64_t lock) {
  try {
    connection.query("select pg_terminate_backend(pid) from sessions where id = $1", {lock});
    connection.query("select pg_advisory_lock($1)", {lock});
    Transaction transaction(connection);
    connection.execute("update store set sessions = sessions + 1");
    transaction.commit();
  } catch (const StoreFailure& failure) {
    if (failure.effect() == StoreFailure::Effect::NotStored) throw;
    // The outcome of this commit is of no interest to the caller, whose work has not begun.
    connection.refuse(ErrorCode::Unavailable,
                      "the server did not confirm a commit: is its synchronous standby away?");
  }
}

void SessionPool::connectAppender() {
  std::unique_ptr<Connection> connection = connect();
  markOpen(*connection);
  const std::optional<StoreInfo> found = findStore(*connection);
  if (!found || found->version != store_.version || found->partitions != store_.partitions ||
      readLineage(*connection, *found) != lineage_ || isCopy(*connection, *found)) {
    stop("the address no longer leads to the store that was opened: check it, and start again");
  }
  takeOver(*connection, holder_);
  appender_.slot = {std::move(connection), ++appenderSerial_};
  appender_.inDoubt = false;
  logger_.info(address_.name + ": connected again");
}

bool SessionPool::confirmAppender(Slot& slot) {
  if (!slot.connection->query("select from sessions where id = $1", {holder_}).empty()) return true;
  const std::scoped_lock lock(appender_.mutex);
  if (appenderSerial_ == slot.appenderSerial) {
    appender_.inDoubt = true;
    appender_.slot.connection.reset();
  }
  return false;
}

/// Leaves `slot` with a session on the appender's server. True if the session is new.
bool SessionPool::joinAppendersServer(Slot& slot) {
  for (int round = 0; round < roundsToJoinAppender; ++round) {
    if (appender_.inDoubt) append([](Connection&) {});
    if (slot.connection && slot.appenderSerial == appenderSerial_) return round > 0;
    slot = {nullptr, appenderSerial_};
    slot.connection = connect();
    if (!confirmAppender(slot)) slot.connection.reset();
  }
  throw StoreFailure(ErrorCode::Unavailable,
                     address_.name +
                         ": its sessions do not stay on one server; the address must lead to one "
                         "primary, with no pool of transactions between");
}

/// `prepare` gives `slot` a session, and says whether that is new.
void SessionPool::run(Slot& slot, std::atomic<bool>* inDoubt, const std::function<bool()>& prepare,
                      const Work& work) {
  refuseIfStopped();
  for (bool mayRepeat = true;; mayRepeat = false) {
    bool prepared = false;
    try {
      if (prepare()) mayRepeat = false;
      prepared = true;
      work(*slot.connection);
      return;
    } catch (const StoreFailure& failure) {
      if (prepared && slot.connection->usable()) throw;
      if (inDoubt != nullptr && prepared) {
        *inDoubt = true;
        logger_.warning(failure.what());
      }
      slot.connection.reset();
      if (!prepared || !mayRepeat || failure.effect() != StoreFailure::Effect::NotStored) throw;
    }
  }
}

void SessionPool::append(const Work& work) {
  const std::scoped_lock lock(appender_.mutex);
  const auto prepare = [&] {
    if (appender_.slot.connection) return false;
    connectAppender();
    return true;
  };
  run(appender_.slot, &appender_.inDoubt, prepare, work);
}

void SessionPool::maintain(const Work& work) {
  const std::scoped_lock lock(maintainer_.mutex);
  const auto prepare = [&] {
    if (!joinAppendersServer(maintainer_.slot)) return false;
    takeOver(*maintainer_.slot.connection, holder_ + 1);
    maintainer_.slot.connection->setAnswerTimeout(address_.answerTimeout *
                                                  maintenanceTimeoutFactor);
    maintainer_.inDoubt = false;
    return true;
  };
  run(maintainer_.slot, &maintainer_.inDoubt, prepare, work);
}

void SessionPool::use(Slot& slot, const Work& work) {
  run(slot, nullptr, [&] { return joinAppendersServer(slot); }, work);
}

void SessionPool::read(const Work& work) {
  if (maintainer_.inDoubt) maintain([](Connection&) {});
  Slot slot;
  {
    const std::scoped_lock lock(mutex_);
    if (!idle_.empty()) {
      slot = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  // A server that has handed over to another still answers, but without the newest writes.
  const Work onPrimary = [&](Connection& connection) {
    const Result<void> done = attempt([&] { work(connection); });
    if (connection.usable()) connection.requireWritable();
    if (!done) throw StoreFailure(done.error().code, done.error().message);
  };
  const Result<void> outcome = attempt([&] { use(slot, onPrimary); });
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(slot));
  if (!outcome) throw StoreFailure(outcome.error().code, outcome.error().message);
}

}  // namespace perdure::detail::pg
