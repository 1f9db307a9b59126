// A real system against a peer that is worked by hand.
#include "perdure/runtime/listener.hpp"
#include "remote/recording.hpp"
#include "remote/rig.hpp"

namespace perdure::test {
namespace {

using namespace std::chrono_literals;
using detail::Item;

/// A peer that is worked by hand sends no heartbeats.
Options servingOnLoopback() {
  return {.listen = "127.0.0.1:0", .name = "server", .network = {.peerTimeout = 10min}};
}

RawPeer dialInto(Loop& loop, const Site& server) {
  return {loop, must(loop.run(connect(server.system->address())))};
}

/// Past the greetings and the server's store, with Say as type 0 and "polly" as the destination.
RawPeer greetedPeerOf(Loop& loop, const Site& server, const std::string& name = "raw") {
  RawPeer peer = dialInto(loop, server);
  writeHello(peer.out, {.from = name, .to = "server", .patience = 1min});
  peer.flush();
  REQUIRE(peer.readHello().answer == detail::Hello::Answer::Welcome);
  REQUIRE(peer.readFrame().value().ends_with("none"));
  peer.item(Item::Describe).bytes(detail::schemaOf<Say>().description());
  peer.item(Item::To).bytes(detail::ActorKey::make("", "polly"));
  return peer;
}

bool answersWith(RawPeer& peer, std::string_view words) {
  peer.flush();
  while (const auto frame = peer.readFrame()) {
    if (frame->find(words) != std::string::npos) return true;
  }
  return false;
}

bool getsAnswer(RawPeer& peer, std::uint64_t slot = 0) {
  peer.item(Item::Ask).number(slot).number(0).bytes(encode(Say{"hi"}));
  return answersWith(peer, "polly says hi");
}

TEST_CASE("a peer that breaks the protocol is closed with one line, and the others carry on") {
  const Site server(servingOnLoopback());
  Loop loop;
  RawPeer good = greetedPeerOf(loop, server, "good");
  RawPeer bad = greetedPeerOf(loop, server);
  std::string complaint;
  SECTION("an unknown item") {
    bad.item(Item{99});
    complaint = "item 99 is unknown";
  }
  SECTION("an item that is cut short") {
    bad.item(Item::Ask).number(0).number(0).number(1'000'000);
    complaint = "cut short";
  }
  SECTION("a type that was not described") {
    bad.item(Item::Ask).number(0).number(1).bytes("");
    complaint = "before it is described";
  }
  SECTION("a destination with no name") {
    bad.item(Item::To).bytes("\x09kind");
    complaint = "not an actor's name";
  }
  SECTION("a slot far out") {
    bad.item(Item::Ask).number(std::uint64_t{1} << 40U).number(0).bytes("");
    complaint = "outside the window";
  }
  SECTION("a slot that is in use") {
    for (int twice = 0; twice < 2; ++twice) bad.item(Item::Ask).number(0).number(0).bytes("");
    complaint = "outside the window";
  }
  SECTION("an answer to nothing") {
    bad.item(Item::Done).number(0).number(0);
    complaint = "an answer to no request";
  }
  SECTION("descriptions without end") {
    for (int count = 0; count < 5000; ++count) bad.item(Item::Describe).bytes("");
    complaint = "at most 4096 types";
  }
  SECTION("requests without end, and no reading") {
    bad.item(Item::To).bytes(detail::ActorKey::make("", std::string(200, 'x')));
    do {
      for (int count = 0; count < 10'000; ++count) bad.item(Item::Release).number(0).number(1);
    } while (bad.flush());
    complaint = "read";  // whichever limit it meets first
  }
  bad.flush();
  while (bad.readFrame()) {
  }
  CHECK(getsAnswer(good));
  eventually([&] { return server.warnings.size() != 0; });
  const auto warnings = server.warnings.lines();
  CAPTURE(warnings);
  CHECK(warnings.size() == 1);
  CHECK(warnings[0].starts_with("closed the connection to raw"));
  CHECK(warnings[0].find(complaint) != std::string::npos);
}

TEST_CASE("a bad description or body fails its own request and no other") {
  const Site server(servingOnLoopback());
  Loop loop;
  RawPeer peer = greetedPeerOf(loop, server);
  peer.item(Item::Describe).bytes("\x7f from a later release");
  peer.item(Item::Ask).number(0).number(1).bytes("");
  CHECK(answersWith(peer, "the description of its type cannot be used"));
  peer.item(Item::Ask).number(0).number(0).bytes("\x0a\x7f");
  CHECK(answersWith(peer, "cannot handle the message"));
  CHECK(getsAnswer(peer));
  CHECK(server.warnings.size() == 0);
}

TEST_CASE("replies to a peer that does not read are dropped past a limit, and it is told") {
  const Site server(servingOnLoopback());
  Loop loop;
  RawPeer peer = greetedPeerOf(loop, server);
  peer.item(Item::Describe).bytes(detail::schemaOf<Inflate>().description());
  constexpr std::uint64_t asks = 24;
  for (std::uint64_t slot = 0; slot < asks; ++slot) {
    peer.item(Item::Ask).number(slot).number(1).bytes(encode(Inflate{4 << 20}));
  }
  peer.flush();
  eventually([&] { return server.system->metrics().handledMessages >= asks; });
  CHECK(answersWith(peer, "ask for less at a time"));
}

TEST_CASE("a transmission on an old connection cannot follow a release on a new one") {
  const Site server(servingOnLoopback());
  Loop loop;
  const auto transmit = [](RawPeer& peer) {
    peer.item(Item::Token).fixed(7).fixed(7);
    peer.item(Item::Deliver).number(0).number(1).number(0).number(0).number(0);
    peer.out.bytes(encode(Say{"once"}));
    peer.flush();
    return peer.readFrame().has_value();
  };
  RawPeer old = greetedPeerOf(loop, server);
  REQUIRE(transmit(old));

  RawPeer fresh = greetedPeerOf(loop, server);
  fresh.item(Item::Token).fixed(7).fixed(7);
  fresh.item(Item::Release).number(0).number(1);
  REQUIRE(getsAnswer(fresh, 1));
  CHECK(!transmit(old));
  CHECK(server.heard.lines() == std::vector<std::string>{"once", "hi"});
}

// The recorded conversation.

/// Delivers `text`, or sends a release if that is empty.
Task<Result<detail::Verdict>> postParcel(ActorRef<Parrot> to, detail::Transmission header,
                                         std::string text) {
  using Type = detail::Envelope::Type;
  HandMadeParcel tracked(text.empty() ? Type::Release : Type::Delivery,
                         detail::RefAccess::target(to),
                         text.empty() ? nullptr : detail::makeBody<Say>(text), header);
  PERDURE_CHECK(co_await tracked.travel());
  co_return tracked.verdict;
}

/// What the client does in the recording, and how each step came out.
Task<Result<std::string>> playScript(System& system, ActorRef<Parrot> own) {
  const auto polly = system.remote<Parrot>("server/polly");
  PERDURE_TRY(std::string log, co_await polly.ask<Say>("asked"));
  PERDURE_CHECK(co_await polly.send<Say>("sent"));
  const auto refused = co_await polly.ask<Say>("no");
  log += "; " + (refused ? *refused : toString(refused.error()));
  PERDURE_TRY(const auto returned, co_await polly.ask<Introduce>(own));
  log += returned == ActorRef<Messages<Say>>(polly) ? "; verdicts " : "; a stranger ";

  const detail::Token first{1, 2};
  const detail::Token second{3, 4};
  const std::vector<std::pair<detail::Transmission, std::string>> parcels{
      {{{1, first}, {}}, "delivered"},
      {{{2, first}, {1, first}}, "no"},
      {{{300, second}, {2, first}}, "after a restart"},
      {{{302, second}, {301, second}, {5, 6}}, "too early"},
      {{{2, first}, {}}, ""}};
  for (const auto& [header, text] : parcels) {
    PERDURE_TRY(const auto verdict, co_await postParcel(polly, header, text));
    log += std::to_string(static_cast<int>(verdict));
  }

  PERDURE_CHECK(polly.tell<Hold>());  // never answered, so the order of frames is certain
  const auto held = co_await polly.withTimeout(20ms).ask<Hold>();
  co_return log + (codeOf(held) == ErrorCode::TimedOut ? "; timed out" : "");
}

/// A real client that plays the script against whoever works `peer`.
struct ScriptedClient {
  explicit ScriptedClient(Loop& loop)
      : listener(must(loop.run(listen("127.0.0.1:0")))),
        site({.peers = {{"server", listener.address()}}, .name = "client"}),
        peer(loop, must(loop.run(listener.accept()))) {
    site.system->launch(playScript(*site.system, site.polly),
                        [kept = log](Result<std::string> text) { kept.trySend(std::move(text)); });
  }

  Listener listener;
  Channel<Result<std::string>> log{1};
  Site site;
  RawPeer peer;
};

TEST_CASE("a server answers the recorded client as version 2 did") {
  const Site server(servingOnLoopback());
  Loop loop;
  RawPeer peer = dialInto(loop, server);
  replay("protocol-2.txt", peer, true);
  CHECK(server.heard.lines() ==
        std::vector<std::string>{"asked", "sent", "delivered", "after a restart"});
  // The ask is cancelled so soon that it may not have left the mailbox.
  const auto [held, abandoned] = must(server(server.polly.ask<CountHeld>()));
  CHECK(held - abandoned == 1);
}

TEST_CASE("a client says to the recorded server what version 2 said") {
  Loop loop;
  ScriptedClient client(loop);
  replay("protocol-2.txt", client.peer, false);
  CHECK(must(client.site(client.log.receive())) ==
        "polly says asked; rejected: parrots never say no; verdicts 12130; timed out");
}

TEST_CASE("a peer of version 1 is refused, with both versions named") {
  const Site server(servingOnLoopback());
  Loop loop;
  RawPeer peer = dialInto(loop, server);
  REQUIRE(peer.write(recordedTurns("protocol-1.txt").front().bytes));
  const detail::Hello answer = peer.readHello();
  CHECK(answer.answer == detail::Hello::Answer::Refused);
  CHECK(answer.reason.starts_with("protocol version 1 is unknown to a node that speaks version 2"));
}

TEST_CASE("record a conversation between two real systems", "[.record]") {
  const Site server(servingOnLoopback());
  Loop loop;
  ScriptedClient client(loop);
  RawPeer toServer = dialInto(loop, server);
  record(client.peer, toServer, "><><><><><><><><><><><><>><");
}

}  // namespace
}  // namespace perdure::test
