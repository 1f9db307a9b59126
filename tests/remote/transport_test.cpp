// Frames, greetings, TLS and the one connection of each pair, with no actors above them.
#include <algorithm>
#include <array>

#include "perdure/core/detail/wire.hpp"
#include "perdure/remote/detail/mesh.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/testkit/detail/sim_world.hpp"
#include "support/loop.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace detail;
using namespace std::chrono_literals;

/// A mesh that sends and collects strings.
class Talker final : public Mesh::Observer {
 public:
  Talker(Scheduler& scheduler, MeshOptions options)
      : scheduler_(scheduler),
        logger_([this](LogLevel, std::string_view line) { warnings.emplace_back(line); },
                LogLevel::Warning, [&scheduler] { return scheduler.now(); }) {
    const Scheduler::Entered entered(scheduler);
    options.identity = scheduler.random().next();
    mesh = std::make_unique<Mesh>(std::move(options), *this, logger_);
  }
  ~Talker() {
    const Scheduler::Entered entered(scheduler_);
    mesh.reset();
  }

  void say(const std::string& peer, std::string_view text) {
    if (const auto found = open.find(peer); found != open.end()) found->second->item().bytes(text);
  }
  bool warned(std::string_view words) const {
    return std::ranges::any_of(warnings, [&](auto& line) { return line.find(words) != line.npos; });
  }

  std::map<std::string, Connection*> open;
  std::vector<std::string> features;
  std::vector<std::string> heard;
  std::vector<std::string> warnings;
  int connections = 0;
  int failures = 0;
  std::function<void()> onConnected = [] {};
  std::unique_ptr<Mesh> mesh;

 private:
  struct Talk final : ConnectionHandler {
    Talk(Talker& owner, std::string name) : talker(owner), peer(std::move(name)) {}
    Result<void> received(std::string_view frame) override {
      for (WireReader in(frame); !in.done();) talker.heard.emplace_back(in.delimited());
      return {};
    }
    void drained() override {}
    void ended(const Error&) override { talker.open.erase(peer); }
    Talker& talker;
    std::string peer;
  };

  std::unique_ptr<ConnectionHandler> connected(const Mesh::Agreement& agreement,
                                               Connection& connection) override {
    const std::string& peer = agreement.peer;
    invariant(open.emplace(peer, &connection).second, "two conversations with one peer");
    ++connections;
    features = agreement.features;
    onConnected();
    return std::make_unique<Talk>(*this, peer);
  }
  void unreachable(const std::string&, const Error&) override { ++failures; }

  Scheduler& scheduler_;
  Logger logger_;
};

/// Talkers on the hosts "a", "b" and so on of a simulated network.
struct SimulatedTalkers {
  explicit SimulatedTalkers(std::uint64_t seed = 1) : world(seed) {}

  Talker& add(const std::string& host, MeshOptions options) {
    Scheduler& scheduler = world.addMachine(host).addScheduler();
    options.network.insecure = true;
    Talker& talker = talkers.emplace_back(scheduler, std::move(options));
    must(world.blockOn(scheduler, talker.mesh->start()));
    return talker;
  }
  Talker& addMutual(const std::string& name, const std::string& other) {
    return add(name, {.name = name, .listen = name + ":1", .peers = {{other, other + ":1"}}});
  }

  SimWorld world;
  std::deque<Talker> talkers;
};

/// Talkers and bare sockets on real loopback.
struct RealTalkers {
  Talker& add(MeshOptions options) {
    Talker& talker = talkers.emplace_back(loop.scheduler(), std::move(options));
    must(loop.run(talker.mesh->start()));
    return talker;
  }
  Result<void> tryStart(MeshOptions options) {
    Talker talker(loop.scheduler(), std::move(options));
    return loop.run(talker.mesh->start());
  }
  void until(const std::function<bool()>& done) { loop.scheduler().runUntil(done); }
  void exchange(Talker& from, const std::string& peer, Talker& to, const std::string& text) {
    until([&] { return from.open.contains(peer); });
    to.heard.clear();
    from.say(peer, text);
    until([&] { return !to.heard.empty(); });
    CHECK((to.heard.front() == text));
  }

  Loop loop;
  std::deque<Talker> talkers;
};

Task<std::string> readToEnd(Socket& socket) {
  std::string all;
  for (std::array<char, 4096> buffer{};;) {
    const auto count = co_await socket.read(buffer);
    if (!count || *count == 0) co_return all;
    all.append(buffer.data(), *count);
  }
}

std::string bytesOf(FrameWriter& writer) {
  std::string bytes;
  writer.take(bytes);
  return bytes;
}

Result<std::vector<std::string>> framesIn(std::string_view bytes, Random& random) {
  FrameReader reader;
  std::vector<std::string> frames;
  while (!bytes.empty()) {
    const auto room = reader.room();
    const auto count = bytes.copy(room.data(), 1 + random.below(2 * room.size()) % room.size());
    bytes.remove_prefix(count);
    reader.arrived(count);
    for (auto frame = reader.next(maxFrameSize); !frame || *frame;
         frame = reader.next(maxFrameSize)) {
      if (!frame) return fail(frame.error());
      frames.emplace_back(**frame);
    }
  }
  return frames;
}

TEST_CASE("items come out of frames unchanged however the bytes are cut") {
  Random random(GENERATE(range(0U, 10U)));
  FrameWriter writer;
  std::vector<std::string> items;
  for (int index = 0; index < 300; ++index) {
    items.emplace_back(random.below(index % 50 == 0 ? 900'000 : 300), static_cast<char>(index));
    writer.item().bytes(items.back());
  }
  const auto frames = must(framesIn(bytesOf(writer), random));
  std::vector<std::string> read;
  for (const std::string& frame : frames) {
    for (WireReader in(frame); !in.done();) read.emplace_back(in.delimited());
  }
  CHECK((read == items));
  CHECK(frames.size() < items.size() / 10);
}

TEST_CASE("a flipped bit or a repeated frame is noticed at once") {
  Random random(1);
  FrameWriter writer;
  writer.item().bytes("a message");
  const std::string sound = bytesOf(writer);
  for (std::size_t bit = 0; bit < 8 * sound.size(); ++bit) {
    std::string damaged = sound;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
    REQUIRE(codeOf(framesIn(damaged, random)) == ErrorCode::Corrupt);
  }
  CHECK(codeOf(framesIn(sound + sound, random)) == ErrorCode::Corrupt);
}

TEST_CASE("two nodes that dial each other at once keep one connection") {
  const auto seed = GENERATE(range(0U, 50U));
  CAPTURE(seed);
  SimulatedTalkers net(seed);
  Talker& a = net.addMutual("a", "b");
  Talker& b = net.addMutual("b", "a");
  net.world.advance(60s);
  CHECK(a.open.contains("b"));
  CHECK(b.open.contains("a"));
  CHECK(a.connections == 1);
  CHECK(b.connections == 1);
}

TEST_CASE("nothing said on an older connection is heard after what was said on a newer one") {
  const auto seed = GENERATE(range(0U, 30U));
  CAPTURE(seed);
  SimulatedTalkers net(seed);
  SimNetwork& network = net.world.network();
  network.conditions = {.latency = 300ms, .lossOneIn = 5};
  Talker& a = net.addMutual("a", "b");
  Talker& b = net.addMutual("b", "a");
  Random random(seed);
  int said = 100'000;
  const auto talk = [&](Duration pause) {
    a.say("b", std::to_string(++said));
    b.say("a", std::to_string(said));
    net.world.advance(pause);
  };
  for (int step = 0; step < 400; ++step) {
    const auto fault = random.below(80);
    if (fault < 4) network.resetAConnection();
    if (fault == 4) network.blackHoleAConnection();
    if (fault == 5) network.partition(MachineId{0}, MachineId{1});
    if (fault > 70) network.heal();
    talk(Duration(random.below(500'000'000)));
  }
  network.heal();
  network.conditions = {.latency = 1ms};
  net.world.advance(60s);
  talk(1s);
  for (const Talker* each : {&a, &b}) {
    CHECK(each->connections > 1);
    CHECK(std::ranges::is_sorted(each->heard));
    REQUIRE(!each->heard.empty());
    CHECK(each->heard.back() == std::to_string(said));
  }
}

TEST_CASE("a node that only dials out finds a half-open link, and is reachable again") {
  SimulatedTalkers net;
  Talker& server = net.add("a", {.name = "a", .listen = "a:1"});
  Talker& client = net.add("b", {.name = "b", .peers = {{"a", "a:1"}}});
  net.world.advance(5min);
  CHECK(client.connections == 1);
  net.world.network().blackHoleAConnection();
  net.world.advance(15s);
  CHECK(client.warned("has said nothing for 10 s"));
  server.say("b", "welcome back");
  net.world.advance(1s);
  CHECK(client.heard == std::vector<std::string>{"welcome back"});
}

TEST_CASE("a connection that is dropped just as it is made still ends for its handler") {
  SimulatedTalkers net;
  net.add("a", {.name = "a", .listen = "a:1"});
  Talker& client = net.add("b", {.name = "b", .peers = {{"a", "a:1"}}});
  client.onConnected = [&] { client.mesh->setAddress("a", ""); };
  net.world.advance(60s);
  CHECK(client.connections == 1);
  CHECK(client.open.empty());
}

TEST_CASE("an outage is retried with back-off and logged once, and a peer can move") {
  SimulatedTalkers net;
  net.add("a", {.name = "a", .listen = "a:2"});
  Talker& client = net.add("b", {.peers = {{"a", "a:1"}}});
  net.world.advance(60s);
  CHECK(client.failures > 20);
  CHECK(client.failures < 40);
  CHECK(client.warnings.size() == 1);
  CHECK(client.warned("cannot reach a at a:1"));
  client.mesh->setAddress("a", "a:2");
  net.world.advance(1s);
  CHECK(client.open.contains("a"));
  client.mesh->setAddress("a", "");
  CHECK(client.open.empty());
  CHECK(codeOf(client.mesh->hurry("a")) == ErrorCode::Unavailable);
}

TEST_CASE("nodes without names, and two aliases of one node, do not fight over connections") {
  SimulatedTalkers net;
  Talker& a = net.add("a", {.name = "a", .listen = "a:1", .peers = {{"b", "b:1"}}});
  Talker& b = net.add("b", {.listen = "b:1", .peers = {{"a", "a:1"}}});
  Talker& c = net.add("c", {.peers = {{"a:1", "a:1"}, {"10.0.0.1:1", "a:1"}}});
  net.world.advance(60s);
  CHECK(b.connections == 2);
  CHECK(c.connections == 2);
  CHECK(a.open.size() == 4);
}

TEST_CASE("the wrong node, or one that lacks a required feature, is refused by name") {
  SimulatedTalkers net;
  net.add("a", {.name = "a", .listen = "a:1", .features = {{"old", false}, {"spare", false}}});
  Talker& lost = net.add("b", {.peers = {{"z", "a:1"}}});
  Talker& needy = net.add("c", {.peers = {{"a", "a:1"}}, .features = {{"new", true}}});
  Talker& easy =
      net.add("d", {.peers = {{"a", "a:1"}}, .features = {{"new", false}, {"old", true}}});
  net.world.advance(5s);
  CHECK(lost.warned("the node that was dialled is a, not z"));
  CHECK(needy.warned("needs the feature \"new\""));
  CHECK(lost.connections + needy.connections == 0);
  CHECK(easy.features == std::vector<std::string>{"old"});
}

TEST_CASE("a bad peer is closed with one line in the log, and the others carry on") {
  RealTalkers net;
  Talker& server =
      net.add({.name = "server", .listen = "127.0.0.1:0", .network = {.peerTimeout = 400ms}});
  Talker& good = net.add({.name = "good", .peers = {{"server", server.mesh->address()}}});

  FrameWriter writer;
  writeHello(writer, {.from = "bad", .to = "server", .patience = 10s});
  const std::string hello = bytesOf(writer);
  std::string bytes;
  std::string complaint;
  SECTION("garbage") {
    bytes = "GET / HTTP/1.1\r\n\r\n";
    complaint = "does not speak Perdure's protocol";
  }
  SECTION("an unknown version") {
    bytes = hello;
    bytes[8] = 9;
    complaint = "protocol version 9 is unknown";
  }
  SECTION("a name that no node can have") {
    FrameWriter other;
    writeHello(other, {.from = "a/b\n", .to = "server"});
    bytes = bytesOf(other);
    complaint = "cannot name a node";
  }
  SECTION("a frame over the limit") {
    writer.item().bytes(std::string(maxFrameSize, 'x'));
    bytes = hello + bytesOf(writer).substr(0, frameHeaderSize);
    complaint = "over the limit";
  }
  SECTION("a damaged frame") {
    writer.item().bytes("text");
    bytes = hello + bytesOf(writer);
    bytes.back() = '?';
    complaint = "fails its checksum";
  }
  SECTION("silence from the start") { complaint = "no greeting within 0.4 s"; }
  SECTION("silence after the greeting") {
    bytes = hello;
    complaint = "has said nothing for 0.4 s";
  }

  Socket bad = must(net.loop.run(connect(server.mesh->address())));
  must(net.loop.run(bad.write(bytes)));
  net.loop.run(readToEnd(bad));
  net.exchange(good, "server", server, "still here");
  CAPTURE(server.warnings);
  CHECK(server.warnings.size() == 1);
  CHECK(server.warned(complaint));
  CHECK(good.connections == 1);
}

Task<Result<void>> beatWithoutReading() {
  PERDURE_TRY(Socket socket, co_await connect("a:1"));
  FrameWriter writer;
  writeHello(writer, {.from = "deaf", .to = "a", .patience = 10s});
  for (std::string bytes;; writer.item()) {
    writer.take(bytes);
    if (!co_await socket.write(bytes)) co_return {};
    co_await sleep(1s);
  }
}

Task<void> ignoreOutcome(Task<Result<void>> task) { co_await task; }

TEST_CASE("a peer that talks but never reads is closed") {
  SimulatedTalkers net;
  Talker& server = net.add("a", {.name = "a", .listen = "a:1"});
  net.world.addMachine("b").addScheduler().spawn(ignoreOutcome(beatWithoutReading()));
  net.world.advance(5s);
  server.say("deaf", std::string(4 << 20, 'x'));
  net.world.advance(15s);
  CHECK(server.warnings.size() == 1);
  CHECK(server.warned("has read nothing for 10 s"));
}

TEST_CASE("connections past the limit are closed at once") {
  SimulatedTalkers net;
  Talker& server = net.add("a", {.listen = "a:1", .network = {.maxConnections = 2}});
  for (const char* host : {"b", "c", "d"}) net.add(host, {.peers = {{"a", "a:1"}}});
  net.world.advance(5s);
  CHECK(server.open.size() == 2);
  CHECK(server.warned("maxConnections is 2"));
}

TEST_CASE("listening beyond loopback needs TLS or the option insecure") {
  for (const char* address : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1"}) {
    CHECK(failsWith(checkMayListen(address, {}), ErrorCode::Invalid, "insecure"));
    CHECK(checkMayListen(address, {.insecure = true}));
    CHECK(checkMayListen(address, {.tls = {"certificate", "key", "authority"}}));
  }
  CHECK(checkMayListen("[::1]:1", {}));

  SimWorld world(1);
  Scheduler& scheduler = world.addMachine("a").addScheduler();
  Talker byName(scheduler, {.listen = "a:1"});
  CHECK(failsWith(world.blockOn(scheduler, byName.mesh->start()), ErrorCode::Invalid, "insecure"));
}

TEST_CASE("nodes meet over IPv4, IPv6 and a host's name") {
  const std::string host = GENERATE("127.0.0.1", "[::1]", "localhost");
  RealTalkers net;
  if (host == "[::1]" && !net.loop.run(listen("[::1]:0"))) {
    WARN("this machine has no IPv6");
    return;
  }
  Talker& server = net.add({.listen = host + ":0"});
  const std::string& address = server.mesh->address();
  Talker& client = net.add({.peers = {{"server", host + address.substr(address.rfind(':'))}}});
  net.exchange(client, "server", server, "hello");
}

#ifdef PERDURE_HAS_TLS

struct Authority {
  Authority() {
    const auto made = runProgram({PERDURE_MAKE_CERTIFICATES, file(""), "server", "client"});
    if (made.status != 0) throw std::runtime_error(made.errors);
  }
  std::string file(const std::string& name) const { return directory / name; }
  NetworkOptions of(const std::string& name) const {
    return {.tls = {file(name + ".pem"), file(name + ".key"), file("authority.pem")}};
  }
  TempDir directory;
};

TEST_CASE("nodes with certificates talk through TLS, and any other peer is refused") {
  static const Authority ours;
  static const Authority other;
  RealTalkers net;
  Talker& server = net.add({.listen = "127.0.0.1:0", .network = ours.of("server")});
  const std::string& address = server.mesh->address();
  MeshOptions options{.peers = {{"server", address}}, .network = ours.of("client")};
  const auto refused = [&](std::string_view atClient, std::string_view atServer) {
    Talker& client = net.add(options);
    net.until([&] { return client.failures > 0 && (atServer.empty() || server.warned("")); });
    CAPTURE(client.warnings, server.warnings);
    CHECK(client.warned(atClient));
    CHECK((atServer.empty() || server.warned(atServer)));
    CHECK(server.connections == 0);
  };

  SECTION("with the right certificates") {
    options.name = "client";
    Talker& client = net.add(options);
    net.exchange(client, "server", server, std::string(3 << 20, 'x'));
    net.exchange(server, "client", client, "an answer");
    CHECK(server.warnings.empty());
  }
  SECTION("a client from another authority") {
    options.network = other.of("client");
    options.network.tls.authority = ours.file("authority.pem");
    refused("cannot reach server", "the peer's certificate is refused");
  }
  SECTION("a server from another authority") {
    options.network.tls.authority = other.file("authority.pem");
    refused("the peer's certificate is refused", "TLS failed");
  }
  SECTION("a server with the certificate of another node") {
    options.peers = {{"bank", address}};
    refused("not issued to \"bank\"", "");
  }
  SECTION("a client without TLS") {
    options.network = {};
    refused("it may need TLS", "one end uses TLS and the other does not");
  }
  SECTION("a client that claims the name of another node") {
    const auto streams = must(tlsStreams(ours.of("client").tls, ""));
    const auto stream = streams->wrap(must(net.loop.run(connect(address))), Side::Dialler);
    must(net.loop.run(stream->open()));
    FrameWriter writer;
    writeHello(writer, {.from = "bank", .to = "server"});
    must(net.loop.run(stream->write(bytesOf(writer))));
    net.until([&] { return server.warned("") || server.connections > 0; });
    CHECK(server.warned("not issued to \"bank\""));
  }
  SECTION("files that do not fit are refused at the start") {
    options.name = "bank";
    CHECK(failsWith(net.tryStart(options), ErrorCode::Invalid, "subjectAltName=DNS:bank"));
    options.network.tls.key = ours.file("server.key");
    CHECK(failsWith(net.tryStart(options), ErrorCode::Invalid, "server.key as the TLS key"));
    options.network.tls.certificate = ours.file("absent.pem");
    CHECK(failsWith(net.tryStart(options), ErrorCode::Invalid, "No such file"));
    options.network.tls.authority.clear();
    CHECK(failsWith(net.tryStart(options), ErrorCode::Invalid, "needs all of"));
  }
}

#else

TEST_CASE("a build without TLS says so") {
  CHECK(failsWith(tlsStreams({"a", "b", "c"}, ""), ErrorCode::Invalid, "-Dtls=enabled"));
}

#endif

}  // namespace
}  // namespace perdure::test
