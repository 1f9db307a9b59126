#include "perdure/testkit/detail/sim_network.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail {

using namespace std::chrono_literals;

namespace {

constexpr Duration firstRetransmission = 200ms;
constexpr Duration longestRetransmission = 3s;
constexpr Duration connectGivesUpAfter = 127s;
constexpr Duration sendGivesUpAfter = 15min;
constexpr std::uint16_t firstEphemeralPort = 32768;

using Operations = List<Operation, Operation>;

void completeAll(Operations& operations, int result) {
  while (Operation* operation = operations.front()) operation->complete(result);
}

void leavePending(Operation& operation, Operations& among) {
  operation.pending = true;
  among.pushBack(operation);
}

}  // namespace

/// Both ends of one connection. It leaves the network's list only when the network is destroyed,
/// after which closing it is all that can happen.
class SimNetwork::Connection : public ListHook<>, public std::enable_shared_from_this<Connection> {
 public:
  enum class Packet : std::uint8_t { Syn, SynAck, Data, Fin, Reset };
  struct Segment {
    Packet kind;
    std::string bytes;
  };
  struct End {
    MachineId machine{};
    Endpoint peer;
    bool established = false;
    bool shut = false;
    bool ended = false;  // the peer will send no more
    int error = 0;
    std::string unread;
    std::deque<Segment> outgoing;
    std::size_t outgoingBytes = 0;
    Operations connecting, receiving, sending;
  };

  Connection(SimNetwork& network, MachineId from, const Endpoint& to)
      : network_(network), bufferSize_(network.bufferSize) {
    client().machine = server().machine = from;
    client().peer = to;
    network.connections_.pushBack(*this);
  }

  End& client() { return ends_[0]; }
  End& server() { return ends_[1]; }
  bool open() { return server().established && client().error == 0 && server().error == 0; }
  void blackHole() {
    note(client(), "a connection goes silent, with");
    blackHole_ = true;
  }

  void start(End& end, Operation& operation) {
    if (operation.kind == Operation::Kind::Connect) return connect(operation);
    leavePending(operation, operation.kind == Operation::Kind::Send ? end.sending : end.receiving);
    serve(end);
    serve(other(end));
  }

  void shutdown(End& end) {
    if (std::exchange(end.shut, true) || !linked()) return;
    completeAll(end.connecting, -ECONNRESET);
    if (end.error == 0 && (end.established || dialled_)) transmit(end, Packet::Fin);
    serve(end);
  }

  void close(End& end) {
    if (!linked()) return;
    if (!end.unread.empty() && end.error == 0) transmit(end, Packet::Reset);
    shutdown(end);
    end.unread.clear();
  }

  /// The end fails, and what it has not got through is lost.
  void abort(End& end, int error) {
    if (end.error != 0) return;
    end.error = error;
    for (Segment& segment : end.outgoing) segment = {Packet::Reset, {}};
    end.outgoingBytes = 0;
    completeAll(end.connecting, -error);
    serve(end);
  }

  void reset() {
    note(client(), "a connection is reset, with");
    for (End& end : ends_) abort(end, ECONNRESET);
  }

  void crash(MachineId machine, bool silently) {
    for (End& end : ends_) {
      if (end.machine != machine || end.error != 0 || (&end == &server() && !end.established))
        continue;
      if (end.shut && !silently) continue;  // the kernel outlives the process
      abort(end, ECONNRESET);
      if (!silently && dialled_) transmit(end, Packet::Reset);
    }
  }

 private:
  End& other(const End& end) { return &end == &client() ? server() : client(); }
  SimClock& clock() { return network_.clock_; }
  void note(End& end, std::string_view what) {
    clock().note(network_.machine(end.machine).name,
                 fmt::format("{} {}", what, network_.machine(other(end).machine).name));
  }

  void connect(Operation& operation) {
    const auto target = network_.route(client().machine, client().peer);
    if (!target) return operation.complete(-EHOSTUNREACH);
    if (client().shut || client().error != 0) return operation.complete(-ECONNRESET);
    server().machine = *target;
    dialled_ = true;
    leavePending(operation, client().connecting);
    transmit(client(), Packet::Syn);
  }

  void serve(End& end) {
    while (Operation* operation = end.receiving.front()) {
      if (end.unread.empty() && !end.ended && !end.shut && end.error == 0) break;
      operation->complete(receive(end, *operation));
    }
    while (Operation* operation = end.sending.front()) {
      if (room(end) == 0 && !end.shut && end.error == 0) break;
      operation->complete(send(end, *operation));
    }
  }

  std::size_t room(End& end) {
    const std::size_t used = end.outgoingBytes + other(end).unread.size();
    invariant(used <= bufferSize_, "a simulated connection holds no more than its buffer");
    return bufferSize_ - used;
  }

  std::size_t sometimesFewer(std::size_t size) {
    return size > 1 && clock().oneIn(4) ? 1 + clock().random().below(size) : size;
  }

  int receive(End& end, Operation& operation) {
    if (end.unread.empty()) return end.ended ? 0 : -end.error;
    const auto size = sometimesFewer(std::min<std::size_t>(operation.size, end.unread.size()));
    end.unread.copy(operation.into, size);
    end.unread.erase(0, size);
    return static_cast<int>(size);
  }

  int send(End& end, Operation& operation) {
    if (end.shut || end.error != 0) return end.error != 0 ? -end.error : -EPIPE;
    const auto size = sometimesFewer(std::min<std::size_t>(operation.size, room(end)));
    end.outgoingBytes += size;
    transmit(end, Packet::Data, std::string(operation.from, size));
    return static_cast<int>(size);
  }

  void transmit(End& from, Packet kind, std::string bytes = {}) {
    clock().trace().mix(bytes.size());
    from.outgoing.push_back({kind, std::move(bytes)});
    if (from.outgoing.size() == 1) travel(from, clock().upTo(network_.conditions.latency), {});
  }

  void travel(End& from, Duration delay, Duration blockedFor) {
    clock().after(delay, [self = shared_from_this(), &from, blockedFor] {
      self->tryToArrive(from, blockedFor);
    });
  }

  void tryToArrive(End& from, Duration blockedFor) {
    if (blackHole_ || !network_.passes(from.machine, other(from).machine)) {
      const Duration giveUpAfter = from.established ? sendGivesUpAfter : connectGivesUpAfter;
      if (from.error != 0 || blockedFor >= giveUpAfter) {
        from.outgoing.clear();
        return abort(from, ETIMEDOUT);
      }
      const Duration delay = std::clamp(blockedFor, firstRetransmission, longestRetransmission);
      return travel(from, delay, blockedFor + delay);
    }
    // Segments that travel together may or may not arrive together.
    do {
      Segment segment = std::move(from.outgoing.front());
      from.outgoing.pop_front();
      from.outgoingBytes -= segment.bytes.size();
      const bool last = from.outgoing.empty();
      arrive(other(from), segment);
      if (last) return serve(from);
    } while (!clock().oneIn(4));
    travel(from, clock().upTo(network_.conditions.latency), {});
    serve(from);
  }

  void arrive(End& at, const Segment& segment) {
    if (segment.kind == Packet::Reset) return abort(at, at.established ? ECONNRESET : ECONNREFUSED);
    if (segment.kind == Packet::Syn) return acceptOrRefuse();
    if (at.error != 0 || (at.shut && segment.kind == Packet::Data)) {
      return transmit(at, Packet::Reset);
    }
    if (segment.kind == Packet::SynAck) {
      at.established = true;
      note(at, "connects to");
      completeAll(at.connecting, 0);
    }
    at.ended = segment.kind == Packet::Fin;
    at.unread += segment.bytes;
    serve(at);
  }

  void acceptOrRefuse();

  SimNetwork& network_;
  std::size_t bufferSize_;
  std::array<End, 2> ends_;
  bool dialled_ = false;
  bool blackHole_ = false;
};

class SimNetwork::Stream final : public Descriptor {
 public:
  Stream(std::shared_ptr<Connection> connection, Connection::End& end)
      : connection_(std::move(connection)), end_(end) {}
  ~Stream() override { connection_->close(end_); }

  void shutdown() override { connection_->shutdown(end_); }
  const Endpoint& endpoint() const override { return end_.peer; }
  Result<uid_t> peerUser() const override {
    if (end_.peer.loopback() || end_.peer.wildcard()) return geteuid();
    return fail(ErrorCode::NotFound, "the other end is on another machine");
  }
  void start(Operation& operation) { connection_->start(end_, operation); }

 private:
  std::shared_ptr<Connection> connection_;
  Connection::End& end_;
};

/// Listens for as long as it is in the network's list.
class SimNetwork::Acceptor final : public Descriptor, public ListHook<> {
 public:
  Acceptor(MachineId machine, const Endpoint& local) : machine_(machine), local_(local) {}

  MachineId machine() const { return machine_; }
  const Endpoint& endpoint() const override { return local_; }
  void shutdown() override {
    unlink();
    backlog_.clear();
    completeAll(accepting_, -EINVAL);
  }

  void start(Operation& operation) {
    if (!linked()) return operation.complete(-EINVAL);
    leavePending(operation, accepting_);
    serve();
  }
  void offer(std::unique_ptr<Descriptor> stream) {
    backlog_.push_back(std::move(stream));
    serve();
  }

 private:
  void serve() {
    for (; !backlog_.empty() && !accepting_.empty(); backlog_.pop_front()) {
      accepting_.front()->accepted = std::move(backlog_.front());
      accepting_.front()->complete(0);
    }
  }

  MachineId machine_;
  Endpoint local_;
  std::deque<std::unique_ptr<Descriptor>> backlog_;
  Operations accepting_;
};

void SimNetwork::Connection::acceptOrRefuse() {
  const Endpoint& dialled = client().peer;
  Acceptor* acceptor = network_.acceptorAt(server().machine, dialled.port, dialled.path);
  if (acceptor == nullptr ||
      (!acceptor->endpoint().wildcard() && acceptor->endpoint().loopback() != dialled.loopback())) {
    abort(server(), ECONNRESET);
    return transmit(server(), Packet::Reset);
  }
  server().established = true;
  server().peer = dialled.loopback() ? dialled : addressOf(client().machine);
  server().peer.port = network_.freePort(client().machine);
  transmit(server(), Packet::SynAck);
  acceptor->offer(std::make_unique<Stream>(shared_from_this(), server()));
}

class SimNetwork::MachineDriver final : public Driver {
 public:
  MachineDriver(SimNetwork& network, MachineId machine) : network_(network), machine_(machine) {}

  void poll() override {}
  void wait(std::optional<Duration>) override {}
  std::function<void()> waker() override {
    return [] {};
  }

  Resolver resolver() override {
    return [&network = network_](const std::string& name) -> Result<std::vector<Endpoint>> {
      if (name == "localhost") return std::vector{Endpoint{.ip = {127, 0, 0, 1}}};
      const auto found = std::ranges::find(network.machines_, name, &Machine::name);
      if (found == network.machines_.end()) {
        return fail(ErrorCode::Unavailable,
                    fmt::format("cannot resolve {:?}: no simulated node has that name", name));
      }
      return std::vector{addressOf(static_cast<MachineId>(found - network.machines_.begin()))};
    };
  }

  Opened listen(const Endpoint& local) override {
    if (network_.route(machine_, local) != machine_) return tl::make_unexpected(EADDRNOTAVAIL);
    if (network_.acceptorAt(machine_, local.port, local.path) != nullptr)
      return tl::make_unexpected(EADDRINUSE);
    Endpoint bound = local;
    if (bound.port == 0 && !bound.isUnix()) bound.port = network_.freePort(machine_);
    auto acceptor = std::make_unique<Acceptor>(machine_, bound);
    network_.acceptors_.pushBack(*acceptor);
    return acceptor;
  }

  Opened open(const Endpoint& peer) override {
    const auto connection = std::make_shared<Connection>(network_, machine_, peer);
    return std::make_unique<Stream>(connection, connection->client());
  }

  void start(Operation& operation) override {
    if (operation.kind == Operation::Kind::Readable) return operation.complete(-EOPNOTSUPP);
    if (operation.kind == Operation::Kind::Accept) {
      return static_cast<Acceptor*>(operation.descriptor)->start(operation);
    }
    static_cast<Stream*>(operation.descriptor)->start(operation);
  }

  void cancel(Operation& operation) override { operation.complete(-ECANCELED); }

 private:
  SimNetwork& network_;
  MachineId machine_;
};

SimNetwork::SimNetwork(SimClock& clock)
    : conditions{.latency = clock.upTo(4ms)},
      bufferSize(std::size_t{1024} << clock.random().below(9)),
      clock_(clock) {}

MachineId SimNetwork::addMachine(std::string_view name) {
  machines_.push_back({.name = name});
  return static_cast<MachineId>(machines_.size() - 1);
}

std::unique_ptr<Driver> SimNetwork::makeDriver(MachineId machine) {
  return std::make_unique<MachineDriver>(*this, machine);
}

Endpoint SimNetwork::addressOf(MachineId machine) {
  const unsigned number = static_cast<unsigned>(machine) + 1;
  return {.ip = {10, 0, static_cast<std::uint8_t>(number >> 8), static_cast<std::uint8_t>(number)}};
}

std::optional<MachineId> SimNetwork::route(MachineId from, const Endpoint& to) const {
  if (to.loopback() || to.wildcard()) return from;
  const std::size_t index = (std::size_t{to.ip[2]} << 8) + to.ip[3] - 1;
  const auto machine = static_cast<MachineId>(index);
  if (to.v6 || index >= machines_.size() || addressOf(machine).ip != to.ip) return std::nullopt;
  return machine;
}

bool SimNetwork::passes(MachineId from, MachineId to) {
  if (from == to) return true;
  if (conditions.lossOneIn != 0 && clock_.oneIn(conditions.lossOneIn)) return false;
  return machine(from).powered && machine(to).powered && !cuts_.contains(std::minmax(from, to));
}

std::uint16_t SimNetwork::freePort(MachineId id) {
  std::uint16_t& port = machine(id).lastPort;
  do {
    port = std::max(static_cast<std::uint16_t>(port + 1), firstEphemeralPort);
  } while (acceptorAt(id, port) != nullptr);
  return port;
}

SimNetwork::Acceptor* SimNetwork::acceptorAt(MachineId machine, std::uint16_t port,
                                             std::string_view path) const {
  for (Acceptor* each = acceptors_.front(); each != nullptr; each = acceptors_.after(*each)) {
    const Endpoint& local = each->endpoint();
    if (each->machine() == machine && local.port == port && local.path == path) return each;
  }
  return nullptr;
}

void SimNetwork::partition(MachineId one, MachineId other) {
  clock_.note(machine(one).name, fmt::format("is cut off from {}", machine(other).name));
  cuts_.insert(std::minmax(one, other));
}

void SimNetwork::heal() {
  if (!cuts_.empty()) clock_.note("network", "heals");
  cuts_.clear();
}

void SimNetwork::crash(MachineId id, bool silently) {
  machine(id).powered = !silently;
  for (Connection* each = connections_.front(); each != nullptr; each = connections_.after(*each)) {
    each->crash(id, silently);
  }
  for (Acceptor* next = acceptors_.front(); next != nullptr;) {
    Acceptor& acceptor = *std::exchange(next, acceptors_.after(*next));
    if (acceptor.machine() == id) acceptor.shutdown();
  }
}

void SimNetwork::powerOn(MachineId id) { machine(id).powered = true; }

SimNetwork::Connection* SimNetwork::anyConnection() {
  Connection* chosen = nullptr;
  std::uint64_t seen = 0;
  for (Connection* each = connections_.front(); each != nullptr; each = connections_.after(*each)) {
    if (each->open() && clock_.oneIn(++seen)) chosen = each;
  }
  return chosen;
}

void SimNetwork::resetAConnection() {
  if (Connection* connection = anyConnection()) connection->reset();
}

void SimNetwork::blackHoleAConnection() {
  if (Connection* connection = anyConnection()) connection->blackHole();
}

}  // namespace perdure::detail
