// Deliveries between two systems with stores of their own: routes, releases, restores, exposure.
#include "perdure/delivery/detail/inbox.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/testkit/detail/simulation_parts.hpp"
#include "rig.hpp"

namespace perdure::test::peers {
namespace {

/// Takes "PEER WORD...", and delivers the words to that peer's puppet b.
Done tellPeer(Puppet& self, std::string line) {
  const Lines words = split(line);
  const auto receiver = self.system().entities<Puppet>(words[0] + "/puppet")["b"];
  Batch batch;
  for (std::size_t i = 1; i < words.size(); ++i) batch.add(self.deliver<Say>(receiver, words[i]));
  co_await self.persist(batch);
  co_return {};
}

/// The rig's node is the shop.
struct ShopAndBank : SimRig {
  explicit ShopAndBank(std::uint64_t seed = 1) : SimRig(seed) {}

  Done openBank(System& opened) {
    opened.expose(opened.host<Puppet>("puppet", &stage));
    co_return {};
  }
  std::string banked() {
    return must(await(bank.system().entities<Puppet>("puppet")["b"].ask<Recite>()));
  }
  std::vector<Unconfirmed> held() { return must(await(system().heldDeliveries())); }
  bool keepsNothing(Simulation::Node& where, std::string_view name) {
    const auto journal = detail::SimulationParts::of(where).node()->journal();
    const detail::Head head = must(await(journal->head(detail::ActorKey::make("puppet", name))));
    return head.last.ledger != 0 && head.last.ledger == head.trimmed.ledger;
  }

  Simulation::Node& bank =
      simulation().addNode("bank", [this](System& opened) { return openBank(opened); });
};

TEST_CASE("two routes to one actor lose nothing, and each keeps its order") {
  ShopAndBank rig(GENERATE(1U, 2U, 3U));
  const std::string alias = rig.bank.address();
  must(rig.system().setPeer(alias, alias));
  for (int i = 1; i <= 20; ++i) {
    must(rig.puppet().tell<Run>(tellPeer, "bank a" + std::to_string(i)));
    must(rig.puppet().tell<Run>(tellPeer, alias + " c" + std::to_string(i)));
  }
  rig.advance(1min);
  CHECK(bySender(rig.banked()) == split(numbered("a", 20) + " " + numbered("c", 20)));
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("no lost release leaves a receipt behind") {
  const int fault = GENERATE(0, 1, 2);
  const Duration delay = GENERATE(Duration(), Duration(5ms), Duration(500ms));
  CAPTURE(fault, delay.count());
  ShopAndBank rig;
  must(rig.run(tellPeer, "bank m"));
  rig.runUntil([&] { return rig.system().metrics().unsettledDeliveries == 1; });
  rig.runUntil([&] { return rig.system().metrics().unsettledDeliveries == 0; });
  if (fault == 0) rig.simulation().partition(rig.node(), rig.bank);
  rig.advance(delay);
  if (fault != 2) rig.restart();
  if (fault == 2) rig.bank.restart();
  rig.advance(30s);
  rig.simulation().heal();
  rig.advance(5min);
  CHECK(rig.banked() == "m");
  CHECK(rig.keepsNothing(rig.bank, "b"));
  CHECK(rig.keepsNothing(rig.node(), "a"));
}

TEST_CASE("a sender that owes only a release is unloaded, and sends it when the peer is back") {
  ShopAndBank rig;
  must(rig.run(tellPeer, "bank m"));
  rig.runUntil([&] { return rig.system().metrics().unsettledDeliveries == 1; });
  rig.runUntil([&] { return rig.system().metrics().unsettledDeliveries == 0; });
  rig.bank.crash();
  rig.advance(10min);
  CHECK(rig.system().metrics().loadedActors == 0);
  rig.bank.restart();
  rig.advance(1h);
  CHECK(rig.keepsNothing(rig.bank, "b"));
}

TEST_CASE("a release fences what its sender left on its way from another node") {
  detail::Inbox inbox;
  const detail::RawId id{1, {7, 8}};
  REQUIRE(!inbox.judge({id, {}, {99, 1}}).verdict);
  inbox.consume(id);
  CHECK(inbox.release(id) == detail::Inbox::Released::NotYet);
  inbox.close(id);
  inbox.fence({99, 2});
  CHECK(inbox.release(id) == detail::Inbox::Released::Something);
  CHECK(inbox.judge({id, {}, {99, 1}}).verdict == detail::Verdict::Failed);
  CHECK(!inbox.judge({{2, {5, 6}}, {}, {99, 2}}).verdict);
  CHECK(!inbox.judge({{3, {3, 4}}, {}, {100, 1}}).verdict);
}

TEST_CASE("a restored sender holds its old deliveries to peers, and later ones wait") {
  const Decision decision = GENERATE(Decision::Abandon, Decision::Resend, Decision::Compensate);
  ShopAndBank rig;
  rig.stage.onRejected = [](Puppet& self, Unconfirmed) { return sayHeld(self, "undone"); };
  rig.simulation().partition(rig.node(), rig.bank);
  must(rig.run(tellPeer, "bank old"));
  const auto backup = rig.node().backup();
  rig.simulation().heal();
  rig.advance(2min);
  REQUIRE(rig.banked() == "old");

  rig.node().restartFrom(backup);
  must(rig.run(tellPeer, "bank new"));
  rig.advance(2min);
  rig.restart();
  rig.advance(2min);
  CHECK(rig.banked() == "old");
  REQUIRE(rig.held().size() == 1);
  CHECK(rig.held()[0].hold() == Hold::Restored);

  must(rig.await(rig.system().decide(rig.held()[0], decision)));
  rig.restart();
  rig.advance(2min);
  CHECK(rig.banked() == (decision == Decision::Resend ? "old old new" : "old new"));
  CHECK(rig.story() == (decision == Decision::Compensate ? "undone" : ""));
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("a restored sender goes on with its deliveries within the store") {
  SimRig rig;
  must(rig.run(tellB, "m"));
  rig.node().restartFrom(rig.node().backup());
  rig.advance(1min);
  CHECK(rig.story("b") == "m");
  CHECK(rig.unconfirmed() == 0);
}

TEST_CASE("a peer with another store, or a restored one, gets no deliveries until it is accepted") {
  ShopAndBank rig;
  must(rig.run(tellPeer, "bank m1"));
  rig.advance(1min);
  const bool restored = GENERATE(false, true);
  restored ? rig.bank.restartFrom(rig.bank.backup()) : rig.bank.restartEmpty();
  rig.restart();
  must(rig.run(tellPeer, "bank m2"));
  rig.advance(5min);
  CHECK(rig.banked() == (restored ? "m1" : ""));
  CHECK(rig.unconfirmed() == 1);
  CHECK(rig.system().metrics().changedPeers == 1);
  CHECK(rig.logged("acceptPeerStore(\"bank\")"));

  must(rig.await(rig.system().acceptPeerStore("bank")));
  rig.advance(1s);
  CHECK(rig.system().metrics().changedPeers == 0);
  rig.restart();
  must(rig.run(tellPeer, "bank m3"));
  rig.advance(1min);
  CHECK(rig.banked() == (restored ? "m1 m2 m3" : "m2 m3"));
}

TEST_CASE("a peer with another store gets no deliveries by a route that is new") {
  ShopAndBank rig;
  std::string known = "bank";
  std::string fresh = rig.bank.address();
  must(rig.system().setPeer(fresh, fresh));
  if (GENERATE(false, true)) std::swap(known, fresh);
  must(rig.run(tellPeer, known + " m1"));
  rig.advance(1min);
  rig.bank.restartEmpty();
  must(rig.run(tellPeer, fresh + " m2"));
  rig.advance(5min);
  CHECK(rig.banked().empty());
  CHECK(rig.logged("acceptPeerStore(\"" + fresh + "\")"));

  must(rig.await(rig.system().acceptPeerStore(fresh)));
  rig.advance(1s);
  CHECK(rig.banked() == "m2");
  must(rig.run(tellPeer, "bank m3"));
  rig.advance(1min);
  CHECK(rig.banked() == "m2 m3");
}

TEST_CASE("the store of a peer that is away cannot be accepted") {
  ShopAndBank rig;
  rig.bank.crash();
  rig.advance(1min);
  CHECK(codeOf(rig.await(rig.system().acceptPeerStore("bank"))) == ErrorCode::Unavailable);
}

TEST_CASE("a sender that has lost its store goes on") {
  ShopAndBank rig;
  must(rig.run(tellPeer, "bank m1"));
  rig.advance(1min);
  rig.node().restartEmpty();
  must(rig.run(tellPeer, "bank m2"));
  rig.advance(1min);
  CHECK(rig.banked() == "m1 m2");
}

TEST_CASE("a narrowed reference exposes only its messages") {
  ShopAndBank rig;
  rig.stage.onAnswer = [](Puppet&, std::string, Responder<void> responder) -> Task<void> {
    co_return responder.reply({});
  };
  System& bank = rig.bank.system();
  const auto single = bank.spawn<Puppet>("single", &rig.stage);
  bank.expose(ActorRef<Messages<Answer>>(single));
  bank.expose(Entities<Messages<Answer>>(bank.host<Puppet>("narrow", &rig.stage)));
  const auto far = rig.system().remote<Puppet>("bank/single");
  for (const auto& each : {far, rig.system().entities<Puppet>("bank/narrow")["x"]}) {
    CHECK(rig.await(each.ask<Answer>("m")));
    CHECK(codeOf(rig.await(each.ask<Say>("m"))) == ErrorCode::NotFound);
  }
  bank.expose(single);
  CHECK(rig.await(far.ask<Say>("m")));
}

}  // namespace
}  // namespace perdure::test::peers
