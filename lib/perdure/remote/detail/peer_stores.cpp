#include "perdure/remote/detail/peer_stores.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/remote/detail/hello.hpp"
#include "perdure/runtime/detail/platform.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::detail {
namespace {

/// What a node without a journal shows. It has confirmed nothing that another store could lack.
constexpr std::string_view noStore = "none";

/// "ID generation NUMBER-NONCE", and " on node NAME" if it is shared, which is also how errors name
/// it.
std::string nameOfStore(Journal* journal, std::string_view node) {
  if (journal == nullptr) return std::string(noStore);
  std::string id;
  for (const unsigned char byte : journal->storeId().substr(0, 32))
    id += fmt::format("{:02x}", byte);
  const Generation generation = journal->generation();
  const bool shared = journal->leases() != nullptr && !node.empty();
  return fmt::format("{} generation {}-{:x}{}{}", id, generation.number, generation.nonce,
                     shared ? " on node " : "", shared ? node : "");
}

Error storeChanged(const std::string& peer, std::string_view known, std::string_view shown) {
  return {ErrorCode::Invalid,
          fmt::format("{0} gets no deliveries: it had the store {1}, and now has {2}. Start it on "
                      "the right store, or accept this one: in the console, or by "
                      "System::acceptPeerStore(\"{0}\")",
                      peer, printable(known), printable(shown))};
}

}  // namespace

PeerStores::PeerStores(std::shared_ptr<Journal> journal, std::string_view ownName, Logger& logger,
                       std::function<void(std::size_t)> onRefusedCount)
    : journal_(std::move(journal)),
      logger_(logger),
      onRefusedCount_(std::move(onRefusedCount)),
      own_(nameOfStore(journal_.get(), ownName)) {}

PeerStores::PeerState* PeerStores::find(const std::string& peer) {
  const auto found = connections_.find(peer);
  return found != connections_.end() ? &found->second : nullptr;
}

PeerStores::PeerState& PeerStores::stateOf(const std::string& peer) {
  PeerState* state = find(peer);
  invariant(state != nullptr,
            "a peer's store is shown and checked only while the peer is connected");
  return *state;
}

void PeerStores::connected(Outbound& outbound, std::string nodeName) {
  invariant(find(outbound.peer()) == nullptr,
            "a connection to a peer has ended before its successor begins");
  connections_[outbound.peer()] = {&outbound, ++serials_, std::move(nodeName)};
}

void PeerStores::shown(const std::string& peer, std::string store) {
  PeerState& connection = stateOf(peer);
  if (connection.store || store.empty() || store.size() > maxStoreSize) {
    malformed("its store is named twice, or wrongly");
  }
  connection.store = std::move(store);
  storeShown_.wakeAll();
  if (connection.wanted) check(peer);
}

void PeerStores::disconnected(const std::string& peer) {
  setRefusal(stateOf(peer), std::nullopt);
  connections_.erase(peer);
}

const PeerStores::Refusal* PeerStores::refusalOf(const std::string& peer) {
  const PeerState* connection = find(peer);
  return connection != nullptr && connection->refusal ? &*connection->refusal : nullptr;
}

void PeerStores::setRefusal(PeerState& connection, std::optional<Refusal> refusal) {
  const bool refused = refusal.has_value();
  if (connection.refusal.has_value() == refused) return;
  connection.refusal = std::move(refusal);
  onRefusedCount_(refused ? ++refused_ : --refused_);
}

// A refusal is not remembered, since another node of this journal may accept the store meanwhile.
void PeerStores::check(const std::string& peer) {
  PeerState& connection = stateOf(peer);
  connection.wanted = true;
  if (!connection.store || std::exchange(connection.checking, true)) return;
  start(compare(peer, connection.serial, *connection.store, namesOf(peer)));
}

// The caller may be deep inside an actor, whose scope and cancellation the task must not share.
void PeerStores::start(Task<Result<void>> task) {
  Fiber* const caller = std::exchange(current.fiber, nullptr);
  checks_.spawn(std::move(task));
  current.fiber = caller;
}

Task<Result<void>> PeerStores::compare(std::string peer, std::uint64_t serial, std::string store,
                                       std::vector<std::string> names) {
  Result<std::string> known = store;
  if (journal_ != nullptr && !store.starts_with(nameOfStore(journal_.get(), {}))) {
    for (const std::string& name : names) {
      const std::string expected = *known;
      known = co_await journal_->pinPeerStore(name, expected, false);
      if (known && *known != expected && *known == noStore) {
        known = co_await journal_->pinPeerStore(name, expected, true);
      }
      if (!known) break;
    }
  }
  PeerState* connection = find(peer);
  if (connection == nullptr || connection->serial != serial) {
    probe<"remote: the check of a peer's store is out of date when it ends">();
    co_return {};
  }
  connection->checking = connection->wanted = false;
  if (!known) {
    connection->outbound->refuseDeliveries(
        {ErrorCode::Unavailable,
         fmt::format("cannot look up the store of {}: {}", peer, known.error().message)});
  } else if (*known == store) {
    setRefusal(*connection, std::nullopt);
    connection->outbound->admitDeliveries();
  } else {
    probe<"remote: a peer shows another store">();
    const Error why = storeChanged(peer, *known, store);
    if (!connection->refusal) logger_.error(why.message);
    setRefusal(*connection, Refusal{Scheduler::here().platform().wallClock(), why.message});
    connection->outbound->refuseDeliveries(why);
  }
  co_return {};
}

std::vector<std::string> PeerStores::namesOf(const std::string& peer) {
  const PeerState& state = stateOf(peer);
  // A node with neither a name nor a store has a new name at each start.
  const bool fleeting = isAnonymous(state.nodeName) && state.store == noStore;
  if (fleeting || state.nodeName == peer) return {peer};
  return {state.nodeName, peer};
}

void PeerStores::accept(std::string peer, Duration patience,
                        std::function<void(Result<void>)> done) {
  start(acceptWithin(std::move(peer), patience, std::move(done)));
}

Task<Result<void>> PeerStores::acceptWithin(std::string peer, Duration patience,
                                            std::function<void(Result<void>)> done) {
  Result<void> accepted = co_await timeout(patience, awaitAndPin(peer));
  if (!accepted && accepted.error().code == ErrorCode::TimedOut && find(peer) == nullptr) {
    accepted = fail(ErrorCode::Unavailable,
                    fmt::format("cannot accept the store of {}: it is not connected", peer));
  }
  done(std::move(accepted));
  co_return {};
}

Task<Result<void>> PeerStores::awaitAndPin(std::string peer) {
  if (journal_ == nullptr) {
    co_return fail(ErrorCode::Invalid, "a system without a journal makes no deliveries");
  }
  while (find(peer) == nullptr || !find(peer)->store) {
    if (!co_await storeShown_.wait("a peer to connect")) {
      co_return fail(ErrorCode::Cancelled, peer + " is not connected");
    }
  }
  const std::string store = *find(peer)->store;
  const std::vector<std::string> names = namesOf(peer);
  for (const std::string& name : names) {
    PERDURE_CHECK(co_await journal_->pinPeerStore(name, store, true));
  }
  logger_.info(fmt::format("accepted {} as the store of {}", printable(store), peer));
  // A check that began before this would refuse once more, so it is dropped for a new one.
  if (PeerState* connection = find(peer)) {
    connection->serial = ++serials_;
    connection->checking = false;
    if (connection->store == store) setRefusal(*connection, std::nullopt);
    check(peer);
  }
  co_return {};
}

}  // namespace perdure::detail
