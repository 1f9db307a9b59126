#include "perdure/remote/detail/mesh.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/runtime/detail/endpoint.hpp"
#include "perdure/runtime/timeout.hpp"

namespace perdure::detail {
namespace {

bool usesTls(const NetworkOptions& options) {
  const TlsOptions& tls = options.tls;
  return !tls.certificate.empty() || !tls.key.empty() || !tls.authority.empty();
}

/// The name that a certificate must carry for a peer that is dialled as `name`.
std::string certifiedName(const std::string& name) {
  if (isUnixAddress(name)) return "localhost";
  return isAlias(name) ? splitAddress(name)->host : name;
}

}  // namespace

/// The connections to one peer. As a Timer, it waits out the back-off before the next dial.
class Mesh::Peer final : public Timer {
 public:
  Peer(Mesh& mesh, std::string peerName) : name(std::move(peerName)), mesh_(mesh) {}

  /// Plans the next attempt, if one is needed.
  void dialLater() {
    if (mesh_.stopped_ || address.empty() || active != nullptr || dialling || pending()) return;
    const NetworkOptions& options = mesh_.options_.network;
    hurried_ = false;
    mesh_.scheduler_.startTimer(*this, mesh_.scheduler_.random().jitter(backOff));
    backOff = std::max(std::min(2 * backOff, options.maxReconnectAfter), options.reconnectAfter);
  }

  /// Brings a planned attempt forward, once, to the shortest back-off.
  void hurry() {
    if (!pending() || std::exchange(hurried_, true)) return;
    const Duration soonest = lastAttempt_ + mesh_.options_.network.reconnectAfter;
    mesh_.scheduler_.startTimer(*this, std::max(soonest - mesh_.scheduler_.now(), Duration{}));
  }

  /// An outage is logged once for each of its first few reasons, not at each attempt.
  bool isNewFailure(const std::string& failure) {
    constexpr std::size_t few = 8;
    return failures.size() < few && failures.insert(failure).second;
  }

  void closeConnections(const Error& why) {
    cancelTimer();
    if (Connection* old = std::exchange(greeted, nullptr)) old->close(why);
    if (Connection* old = std::exchange(active, nullptr)) old->close(why);
  }

  const std::string name;
  std::string address;
  Connection* active = nullptr;
  /// Our own dial, from its greeting to the answer. Never set together with `active`.
  Connection* greeted = nullptr;
  bool dialling = false;
  Duration backOff{};
  /// Of the peer's greeting on `active`.
  std::uint64_t life = 0;
  std::uint64_t serial = 0;
  std::set<std::string> failures;
  std::string lastFailure;

 private:
  void expired() override {
    invariant(!dialling, "a node dials a peer on one connection at a time");
    dialling = true;
    lastAttempt_ = mesh_.scheduler_.now();
    mesh_.tasks_.spawn(mesh_.dial(*this));
  }

  Mesh& mesh_;
  Duration lastAttempt_{};
  bool hurried_ = false;
};

Result<void> checkPeer(const std::string& name, const std::string& address) {
  if (!address.empty()) PERDURE_DO(parseAddress(address));
  return checkPeerName(name);
}

Result<void> checkMayListen(const std::string& address, const NetworkOptions& options) {
  PERDURE_GET(const auto numeric, parseAddress(address));
  if (!numeric || numeric->loopback() || options.insecure || usesTls(options)) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("{} is beyond loopback, where anyone could connect; set up TLS, or set "
                          "the option `insecure` if the network is trusted",
                          address));
}

Mesh::Mesh(MeshOptions options, Observer& observer, Logger& logger)
    : options_(std::move(options)),
      observer_(observer),
      logger_(logger),
      self_(options_.name.empty() ? anonymousName(options_.identity) : options_.name),
      life_(scheduler_.random().next()) {}

Mesh::~Mesh() = default;

Task<Result<void>> Mesh::start() {
  const NetworkOptions& network = options_.network;
  if (!name().empty()) PERDURE_CHECK(checkNodeName(name()));
  if (network.peerTimeout <= Duration{} || network.reconnectAfter <= Duration{}) {
    co_return fail(ErrorCode::Invalid, "peerTimeout and reconnectAfter must be above zero");
  }
  for (const auto& [peer, address] : options_.peers) PERDURE_CHECK(checkPeer(peer, address));
  streams_ = plainStreams();
  if (usesTls(network)) {
    const auto warn = [this](std::string_view line) { logger_.warning(line); };
    PERDURE_TRY(streams_, tlsStreams(network.tls, name(), warn));
  } else if (!network.insecure) {
    PERDURE_TRY(users_, TrustedUsers::named(network.trustedUsers));
  }
  if (!options_.listen.empty()) {
    PERDURE_CHECK(checkMayListen(options_.listen, network));
    PERDURE_TRY(Listener listener, co_await listen(options_.listen));
    address_ = listener.address();
    PERDURE_CHECK(checkMayListen(address_, network));  // what a host's name has resolved to
    // A file's mode cannot list users, so the handshake is left to tell them apart.
    if (network.insecure || !network.trustedUsers.empty()) PERDURE_CHECK(listener.setMode(0666));
    tasks_.spawn(acceptLoop(std::move(listener)));
  }
  for (const auto& [peer, address] : options_.peers) setAddress(peer, address);
  co_return {};
}

void Mesh::stop() {
  stopped_ = true;
  const Error why(ErrorCode::Stopped, "this node is stopping");
  for (const auto& [name, peer] : peers_) peer->closeConnections(why);
}

void Mesh::setAddress(const std::string& name, const std::string& address) {
  if (name == self_) return;  // so that all nodes can share one list
  Peer& peer = peerNamed(name);
  const std::string old = std::exchange(peer.address, address);
  if (old != address) {
    peer.backOff = {};
    peer.cancelTimer();
    if (!old.empty()) peer.closeConnections(Error(ErrorCode::Stopped, "its address has changed"));
    if (address.empty()) observer_.unreachable(name, Error(ErrorCode::Unavailable, "it has left"));
  }
  peer.dialLater();
  forgetIfIdle(peer);
}

Result<void> Mesh::hurry(std::string_view name) {
  if (stopped_) return fail(ErrorCode::Stopped, "this node is stopping");
  const auto found = peers_.find(name);
  if (found == peers_.end() || found->second->address.empty()) {
    return fail(ErrorCode::Unavailable, "it is not connected, and has no address among the peers");
  }
  found->second->hurry();
  return {};
}

std::vector<Mesh::PeerStatus> Mesh::peers() const {
  std::vector<PeerStatus> all;
  all.reserve(peers_.size());
  for (const auto& [name, peer] : peers_) {
    all.push_back({name, peer->address, peer->active != nullptr, peer->lastFailure});
  }
  return all;
}

Hello Mesh::greeting(const std::string& to) {
  return {self_, to, life_, ++greetings_, options_.network.peerTimeout, options_.features};
}

Mesh::Peer& Mesh::peerNamed(const std::string& name) {
  std::unique_ptr<Peer>& peer = peers_[name];
  if (!peer) peer = std::make_unique<Peer>(*this, name);
  return *peer;
}

void Mesh::forgetIfIdle(Peer& peer) {
  if (peer.address.empty() && peer.active == nullptr && !peer.dialling) {
    peers_.erase(peers_.find(peer.name));
  }
}

Error Mesh::explainTimeout(Error error) const {
  if (error.code == ErrorCode::TimedOut) {
    const std::chrono::duration<double> seconds = options_.network.peerTimeout;
    error.message = fmt::format("there was no greeting within {} s", seconds.count());
  }
  return error;
}

Task<Result<void>> Mesh::acceptLoop(Listener listener) {
  while (!stopped_) {
    Result<Socket> socket = co_await listener.accept();
    if (!socket) {
      if (socket.error().code != ErrorCode::Cancelled) logger_.error(socket.error().message);
      break;
    }
    if (callers_ >= options_.network.maxConnections) {
      logger_.warning(fmt::format("closed the connection from {}: maxConnections is {}",
                                  socket->peerAddress(), callers_));
    } else {
      ++callers_;
      tasks_.spawn(serveCaller(std::move(*socket)));
    }
  }
  co_return {};
}

Task<Result<void>> Mesh::serveCaller(Socket socket) {
  const std::string from = socket.peerAddress();
  const Duration patience = options_.network.peerTimeout;
  Connection connection(streams_->wrap(std::move(socket), Side::Acceptor), patience);
  // Only the reading is timed. `timeout` lets other tasks run as it returns, and none may run
  // between the checks of the caller and `runConnection`.
  Result<Hello> theirs = co_await timeout(patience, readCallersHello(connection));
  const Result<Agreement> agreement =
      theirs ? checkCaller(connection, *theirs) : fail(explainTimeout(theirs.error()));
  Hello ours = greeting(agreement ? agreement->peer : std::string());
  if (!agreement) {
    const Error& error = agreement.error();
    logger_.log(error.code == ErrorCode::Stopped ? LogLevel::Debug : LogLevel::Warning,
                fmt::format("closed the connection from {}: {}", from, error.message));
    ours = {.answer = Hello::Answer::Refused, .reason = error.message};
  } else if (isCrossed(*agreement)) {
    probe<"remote: a caller's connection gives way to another">();
    ours.answer = Hello::Answer::Crossed;
  }
  connection.queueHello(ours);
  if (ours.answer == Hello::Answer::Welcome) {
    co_await runConnection(connection, *agreement);
  } else if (connection.stream().isOpen()) {
    co_await timeout(patience, connection.flush());
  }
  --callers_;
  co_return {};
}

Task<Result<Hello>> Mesh::readCallersHello(Connection& connection) {
  PERDURE_CHECK(co_await connection.stream().open());
  co_return co_await connection.receiveHello();
}

Result<Mesh::Agreement> Mesh::checkCaller(Connection& connection, const Hello& theirs) {
  if (stopped_) return fail(ErrorCode::Stopped, "the node is stopping");
  if (users_) PERDURE_DO(users_->checkPeerOf(connection.stream().socket(), Side::Acceptor));
  if (theirs.answer != Hello::Answer::Welcome) {
    return fail(ErrorCode::Corrupt, "the greeting is an answer to nothing");
  }
  PERDURE_DO(checkPeerName(theirs.to));
  if (!isAnonymous(theirs.from)) PERDURE_DO(connection.stream().checkPeerIs(theirs.from));
  if (!name().empty() && !isAlias(theirs.to) && theirs.to != name()) {
    return fail(ErrorCode::Invalid,
                fmt::format("the node that was dialled is {}, not {}", name(), theirs.to));
  }
  if (theirs.from == self_ && !isAlias(theirs.to)) {
    return fail(ErrorCode::Invalid, fmt::format("both nodes are named {}", self_));
  }
  Agreement agreement{theirs.from, theirs, {}};
  PERDURE_GET(agreement.features, agreeOnFeatures(options_.features, theirs.features));
  // A caller that knows this node by another name than its own could not tell that a second
  // connection leads to the same node. So this one must neither replace another nor be replaced.
  const auto known = peers_.find(theirs.from);
  const bool dialledToo = known != peers_.end() && !known->second->address.empty();
  if (isAlias(theirs.to) || (name().empty() && dialledToo)) agreement.peer += '@' + theirs.to;
  return agreement;
}

bool Mesh::isCrossed(const Agreement& agreement) const {
  const auto found = peers_.find(agreement.peer);
  if (found == peers_.end()) return false;
  const Peer& peer = *found->second;
  const Hello& theirs = agreement.theirs;
  invariant(peer.greeted == nullptr || peer.active == nullptr,
            "a node has greeted a peer on at most one open connection");
  if (peer.greeted != nullptr) return self_ < theirs.from;
  return peer.active != nullptr && peer.life == theirs.life && theirs.serial < peer.serial;
}

Task<Result<void>> Mesh::dial(Peer& peer) {
  const std::string address = peer.address;
  std::unique_ptr<Connection> connection;
  const Result<Agreement> agreement =
      co_await timeout(options_.network.peerTimeout, handshakeAsDialler(peer, connection));
  const bool overtaken = stopped_ || peer.active != nullptr || peer.address != address ||
                         (connection && connection->closed());
  if (overtaken && !stopped_) probe<"remote: a dial is overtaken">();
  peer.dialling = false;
  peer.greeted = nullptr;
  if (agreement && !overtaken && agreement->theirs.answer == Hello::Answer::Welcome) {
    co_await runConnection(*connection, *agreement);
    co_return {};
  }
  if (!agreement && !overtaken) {
    const Error why(ErrorCode::Unavailable, explainTimeout(agreement.error()).message);
    peer.lastFailure = why.message;
    if (peer.isNewFailure(why.message)) {
      logger_.warning(fmt::format("cannot reach {} at {}: {}", peer.name, address, why.message));
    }
    observer_.unreachable(peer.name, why);
  }
  peer.dialLater();
  forgetIfIdle(peer);
  co_return {};
}

Task<Result<Mesh::Agreement>> Mesh::handshakeAsDialler(Peer& peer,
                                                       std::unique_ptr<Connection>& connection) {
  PERDURE_TRY(Socket socket, co_await connect(peer.address, options_.network.peerTimeout));
  connection = std::make_unique<Connection>(streams_->wrap(std::move(socket), Side::Dialler),
                                            options_.network.peerTimeout);
  PERDURE_CHECK(co_await connection->stream().open());
  PERDURE_CHECK(connection->stream().checkPeerIs(certifiedName(peer.name)));
  if (stopped_ || peer.active != nullptr) co_return fail(ErrorCode::Stopped, "it is not needed");
  peer.greeted = connection.get();
  connection->queueHello(greeting(peer.name));
  PERDURE_CHECK(co_await connection->flush());
  Agreement agreement{peer.name, {}, {}};
  Result<Hello> theirs = co_await connection->receiveHello();
  // A TLS listener says nothing to a caller that does not speak it.
  if (!theirs && theirs.error().code == ErrorCode::Stopped && !usesTls(options_.network)) {
    theirs.error().message += " without a greeting; it may need TLS, or have too many connections";
  }
  PERDURE_TRY(agreement.theirs, std::move(theirs));
  if (agreement.theirs.answer == Hello::Answer::Refused) {
    co_return fail(ErrorCode::Invalid, "it refuses: " + printable(agreement.theirs.reason));
  }
  // Only the answer shows that a process has accepted the connection, and so that it has a user.
  if (users_ && agreement.theirs.answer == Hello::Answer::Welcome) {
    PERDURE_CHECK(users_->checkPeerOf(connection->stream().socket(), Side::Dialler));
  }
  PERDURE_TRY(agreement.features, agreeOnFeatures(options_.features, agreement.theirs.features));
  co_return agreement;
}

Task<void> Mesh::runConnection(Connection& connection, const Agreement& agreement) {
  const std::string& name = agreement.peer;
  Peer& installed = peerNamed(name);
  if (installed.active != nullptr) probe<"remote: a new connection replaces an open one">();
  installed.closeConnections(Error(
      ErrorCode::Unavailable, "it has connected anew; if this repeats, two nodes share a name"));
  installed.active = &connection;
  installed.life = agreement.theirs.life;
  installed.serial = agreement.theirs.serial;
  installed.failures.clear();
  installed.lastFailure.clear();
  // Clients come and go all day.
  const LogLevel routine = isAnonymous(name) ? LogLevel::Debug : LogLevel::Info;
  logger_.log(routine, "connected to " + name);
  const std::unique_ptr<ConnectionHandler> handler = observer_.connected(agreement, connection);
  connection.begin(*handler, agreement.theirs.patience);

  const Duration began = scheduler_.now();
  const Error why = co_await connection.run();
  logger_.log(why.code == ErrorCode::Stopped ? routine : LogLevel::Warning,
              fmt::format("closed the connection to {}: {}", name, why.message));
  Peer& peer = peerNamed(name);
  if (peer.active == &connection) peer.active = nullptr;
  // A connection that fails at once is no sign that the trouble is over.
  if (scheduler_.now() - began > options_.network.maxReconnectAfter) peer.backOff = {};
  peer.dialLater();
  forgetIfIdle(peer);
}

}  // namespace perdure::detail
