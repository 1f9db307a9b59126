// Messages between real systems.
#include <atomic>

#include "remote/rig.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;

constexpr const char* anyPort = "127.0.0.1:0";

/// A client that only dials out, and its server.
struct Pair {
  explicit Pair(Options serving = {.listen = anyPort, .name = "server"}, Options calling = {})
      : server(std::move(serving)), client(knowing(std::move(calling))) {}
  Options knowing(Options options) const {
    options.peers["server"] = server.system->address();
    return options;
  }
  std::pair<int, int> held() const { return must(server(server.polly.ask<CountHeld>())); }

  Site server;
  Site client;
  ActorRef<Parrot> polly = client.system->remote<Parrot>("server/polly");
};

TEST_CASE("ask, send and tell reach a remote actor in order") {
  const unsigned threads = GENERATE(1U, 3U);
  const Pair pair({.listen = anyPort, .threads = threads}, {.threads = threads});
  must(pair.polly.tell<Say>("one"));
  must(pair.client(pair.polly.send<Say>("two")));
  CHECK(pair.client(pair.polly.ask<Say>("three")) == "polly says three");
  CHECK(pair.server.heard.lines() == Texts{"one", "two", "three"});
  CHECK(failsWith(pair.client(pair.polly.ask<Say>("no")), ErrorCode::Rejected, "never say no"));
  CHECK(pair.client.system->metrics().connections == 1);
}

TEST_CASE("only what is exposed can be reached") {
  Pair pair;
  System& server = *pair.server.system;
  const auto flock = server.host<Parrot>("flock", &pair.server.heard);
  const auto remoteFlock = pair.client.system->entities<Parrot>("server/flock");
  server.spawn<Parrot>("flock", &pair.server.heard);
  const auto namesake = pair.client.system->remote<Parrot>("server/flock");
  const auto reaches = [&](const ActorRef<Parrot>& actor) {
    const auto answer = pair.client(actor.ask<Say>("hi"));
    return !failsWith(answer, ErrorCode::NotFound, "not exposed") && answer;
  };

  CHECK(!reaches(remoteFlock["a/b"]));
  server.expose(flock["a/b"]);
  CHECK(reaches(remoteFlock["a/b"]));
  CHECK(!reaches(remoteFlock["c"]));
  server.expose(flock);
  CHECK(reaches(remoteFlock["c"]));
  CHECK(!reaches(namesake));
  CHECK(pair.server.heard.size() == 2);

  pair.polly.stop();
  CHECK(failsWith(pair.client(pair.polly.join()), ErrorCode::Invalid, "on its own node"));
  CHECK(reaches(pair.polly));
  CHECK(pair.client.deadLetters.size() == 1);
}

TEST_CASE("references in messages and replies work on the other side, with or without names") {
  const std::string serverName = GENERATE("", "server");
  const std::string clientName = GENERATE("", "client");
  const Pair pair({.listen = anyPort, .name = serverName}, {.name = clientName});
  const auto returned = must(pair.client(pair.polly.ask<Introduce>(pair.client.polly)));
  CHECK(pair.client.heard.lines() == Texts{"hello from polly"});
  CHECK(returned == ActorRef<Messages<Say>>(pair.polly));

  Notebook heard;
  pair.server.system->spawn<Parrot>("other", &heard);
  must(pair.client(pair.polly.ask<Introduce>(pair.client.system->remote<Parrot>("server/other"))));
  CHECK(heard.size() == 1);
}

struct SayNumber {
  std::int64_t text = 0;
  PERDURE_RECORD("test.say", text);
};
struct SayForNumber {
  using Reply = std::int64_t;
  std::string text;
  PERDURE_RECORD("test.say", text);
};
struct SayNothing {
  using Reply = std::string;
  PERDURE_RECORD("test.say");
};
struct Unheard {
  PERDURE_RECORD("test.unheard");
};
struct NoRecord {
  const char* text = "";
};

TEST_CASE("a message that the two builds cannot exchange is an error for that message alone") {
  const Pair pair;
  const Site& client = pair.client;
  const auto other = client.system->remote<Messages<SayNumber, Unheard, NoRecord>>("server/polly");
  CHECK(failsWith(client(other.ask<SayNumber>(7)), ErrorCode::Invalid, "field 'text'"));
  CHECK(failsWith(client(other.ask<Unheard>()), ErrorCode::Invalid, "test.unheard"));
  CHECK(failsWith(client(other.ask<NoRecord>()), ErrorCode::Invalid, "PERDURE_RECORD"));
  const auto misled = client.system->remote<Messages<SayForNumber>>("server/polly");
  CHECK(
      failsWith(client(misled.ask<SayForNumber>("hi")), ErrorCode::OutcomeUnknown, "was handled"));
  const auto older = client.system->remote<Messages<SayNothing>>("server/polly");
  CHECK(client(older.ask<SayNothing>()) == "polly says ");

  constexpr std::size_t limit = 16 << 20;
  CHECK(failsWith(client(pair.polly.ask<Say>(std::string(limit, 'x'))), ErrorCode::TooLarge));
  CHECK(
      failsWith(client(pair.polly.ask<Inflate>(limit)), ErrorCode::OutcomeUnknown, "was handled"));
  CHECK(must(client(pair.polly.ask<Inflate>(limit - 5))).size() == limit - 5);

  must(other.tell<Unheard>());
  eventually([&] { return client.deadLetters.size() == 1; });
  CHECK(client.deadLetters.lines()[0].starts_with("server/polly: "));
  CHECK(client.warnings.size() + pair.server.warnings.size() == 0);
}

TEST_CASE("a responder sees that its remote asker timed out or went away") {
  Pair pair;
  must(pair.client(pair.polly.ask<Say>("connected")));
  pair.client.system->launch(pair.polly.ask<Hold>(), [](const Result<void>&) {});
  CHECK(codeOf(pair.client(pair.polly.withTimeout(50ms).ask<Hold>())) == ErrorCode::TimedOut);
  CHECK(pair.client(pair.polly.ask<CountHeld>()) == std::pair(2, 1));
  pair.client.system.reset();
  eventually([&] { return pair.held() == std::pair(2, 2); });
  CHECK(pair.server.warnings.size() == 0);
}

TEST_CASE("an ask that was in flight on a lost connection has an unknown outcome") {
  Pair pair;
  const Channel<Result<void>> outcome(1);
  pair.client.system->launch(pair.polly.ask<Hold>(), [outcome](Result<void> result) {
    outcome.trySend(std::move(result));
  });
  eventually([&] { return pair.held().first == 1; });
  must(pair.client.system->setPeer("server", ""));
  CHECK(codeOf(must(pair.client(outcome.receive()))) == ErrorCode::OutcomeUnknown);
  CHECK(failsWith(pair.client(pair.polly.ask<Say>("hi")), ErrorCode::Unavailable, "no address"));

  must(pair.client.system->setPeer("server", pair.server.system->address()));
  CHECK(pair.client(pair.polly.ask<Say>("back")));
  CHECK(codeOf(pair.client.system->setPeer("a/b", "127.0.0.1:1")) == ErrorCode::Invalid);
  CHECK(codeOf(pair.client.system->setPeer("server", "no port")) == ErrorCode::Invalid);
}

TEST_CASE("an ask to a peer that refuses the connection was not sent, and says why") {
  const Pair pair({.listen = anyPort, .name = "stranger"});
  CHECK(failsWith(pair.client(pair.polly.ask<Say>("hi")), ErrorCode::Unavailable, "is stranger"));
}

Task<Result<void>> sendAll(ActorRef<Parrot> to, std::size_t count, std::size_t padding) {
  TaskGroup sends;
  for (std::size_t index = 0; index < count; ++index) {
    sends.spawn(to.send<Say>(std::to_string(index) + std::string(padding, ' ')));
  }
  co_return co_await sends.join();
}

TEST_CASE("an actor that takes no messages holds up no other, and then gets all of its own") {
  // Each is more than one actor's window.
  const auto [count, padding] = GENERATE(std::pair<std::size_t, std::size_t>(32'000, 0),
                                         std::pair<std::size_t, std::size_t>(40, 1 << 20));
  Pair pair({.listen = anyPort, .limits = {.mailbox = 4}});
  Notebook otherHeard;
  pair.server.system->expose(pair.server.system->spawn<Parrot>("other", &otherHeard));
  const auto other = pair.client.system->remote<Parrot>("server/other");

  must(pair.client(pair.polly.send<Block>()));
  const Channel<Result<void>> outcome(1);
  pair.client.system->launch(sendAll(pair.polly, count, padding), [outcome](Result<void> result) {
    outcome.trySend(std::move(result));
  });
  eventually([&] { return pair.server.system->metrics().queuedMessages == 4; });
  for (int round = 0; round < 50; ++round) must(pair.client(other.ask<Say>("still there?")));
  CHECK(pair.server.heard.size() == 0);

  pair.server.heard.gate.close();
  must(must(pair.client(outcome.receive())));
  must(pair.client(pair.polly.ask<CountHeld>()));
  std::size_t inOrder = 0;
  for (const std::string& line : pair.server.heard.lines()) inOrder += std::stoul(line) == inOrder;
  CHECK(inOrder == count);
}

TEST_CASE("a tell that meets a full remote mailbox becomes the sender's dead letter") {
  Pair pair({.listen = anyPort, .limits = {.mailbox = 1}});
  must(pair.client(pair.polly.send<Block>()));
  must(pair.client(pair.polly.send<Say>("fits")));
  must(pair.polly.tell<Say>("bounces"));
  eventually([&] { return pair.client.deadLetters.size() == 1; });
  CHECK_THAT(pair.client.deadLetters.lines()[0], Catch::Matchers::EndsWith("full at 1 messages"));
}

TEST_CASE("a tell just before a shutdown still leaves") {
  Pair pair;
  must(pair.polly.tell<Say>("goodbye"));
  pair.client.system.reset();
  eventually([&] { return pair.server.heard.size() == 1; });
}

struct Post {
  ActorRef<Messages<Say>> to;
  std::string text;
};
struct AwaitSettled {};
struct NothingKept {
  using Events = perdure::Events<>;
};

/// It would wait an hour before it resent anything by itself.
class PatientSender : public PersistentActor<NothingKept, Messages<Post, AwaitSettled>> {
 public:
  explicit PatientSender(Notebook* rejections) : rejections_(rejections) {}
  PersistenceOptions options() const override { return {.redeliverAfter = 1h}; }
  Task<void> handle(Post post) { co_await persist(deliver<Say>(post.to, post.text)); }
  Task<void> handle(AwaitSettled) { co_await unconfirmedAtMost(0); }
  Task<Result<void>> onRejected(Unconfirmed delivery) override {
    rejections_->add(delivery.lastError()->message);
    co_return {};
  }

 private:
  Notebook* rejections_;
};

TEST_CASE("stalled deliveries go on as soon as their peer connects and exposes the actor") {
  const TempDir directory;
  Notebook rejections;
  Notebook heard;
  const Site sender({.journal = directory.path(), .listen = anyPort, .name = "sender"});
  const auto actor = sender.system->spawn<PatientSender>("sender", &rejections);
  for (const char* text : {"one", "no", "two"}) {
    must(sender(actor.ask<Post>(sender.system->remote<Parrot>("late/comer"), text)));
  }

  const Site late({.peers = {{"sender", sender.system->address()}}, .name = "late"});
  eventually([&] { return sender.system->metrics().resends > 0; });
  late.system->expose(late.system->spawn<Parrot>("comer", &heard));
  must(sender(actor.ask<AwaitSettled>()));
  CHECK(heard.lines() == Texts{"one", "two"});
  eventually([&] { return rejections.lines() == Texts{"parrots never say no"}; });
}

TEST_CASE("a system refuses to start with network options that cannot work") {
  const Site taken({.listen = anyPort});
  const auto refuses = [](Options options, std::string_view words) {
    const auto system = System::start(std::move(options));
    return !system && system.error().message.find(words) != std::string::npos;
  };
  CHECK(refuses({.listen = taken.system->address()}, taken.system->address()));
  CHECK(refuses({.name = "two words"}, "cannot name a node"));
  CHECK(refuses({.peers = {{"bank", "nowhere"}}}, "nowhere"));
  CHECK(refuses({.network = {.peerTimeout = 0s}}, "peerTimeout"));
}

}  // namespace
}  // namespace perdure::test
