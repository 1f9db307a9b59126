// What the nodes of one journal say to each other, against its recording.
#include <fmt/format.h>

#include "perdure/journal/detail/leases.hpp"
#include "perdure/remote/detail/remoting.hpp"
#include "perdure/runtime/listener.hpp"
#include "remote/recording.hpp"
#include "remote/rig.hpp"

namespace perdure::test::relaying {
namespace {

using Type = detail::Envelope::Type;

constexpr std::uint64_t servedEpoch = 700;

/// A system that takes every peer for a node of its journal, and serves one epoch.
class Member final : detail::Membership, detail::Placement {
 public:
  explicit Member(detail::MeshOptions options) {
    options.features.push_back({feature()});
    must(site(join(std::move(options))));
  }
  ~Member() { static_cast<void>(site(leave())); }

  const std::string& address() const { return remoting_->mesh().address(); }

  /// The epochs of each relayed request.
  Notebook epochs;
  Site site{Options{}};

 private:
  Task<Result<void>> join(detail::MeshOptions options) {
    Remoting::Hooks hooks{[](const std::string&) {}, [](std::size_t) {}, [](std::size_t) {},
                          nullptr, this};
    detail::Shard& shard = *detail::Shard::here();
    shard.setPlacement(this);
    remoting_ = std::make_unique<Remoting>(shard, std::move(options), nothing_, std::move(hooks));
    co_return co_await remoting_->mesh().start();
  }
  Task<Result<void>> leave() {
    remoting_.reset();
    detail::Shard::here()->setPlacement(nullptr);
    co_return {};
  }

  std::string feature() const override { return "journal-0123456789abcdef"; }
  bool includes(std::string_view) const override { return true; }
  void peerChanged() override {}

  void place(detail::Envelope& envelope) override {
    if (envelope.relay == detail::Envelope::Relay::None) {
      return detail::Shard::here()->accept(envelope);
    }
    const detail::Epochs& given = static_cast<detail::TrackedEnvelope&>(envelope).epochs;
    epochs.add(fmt::format("{}/{} to {}", given.senderPartition, given.sender, given.destination));
    if (given.destination == servedEpoch) return detail::Shard::here()->accept(envelope);
    envelope.relay = detail::Envelope::Relay::Unsent;
    envelope.refuse({ErrorCode::Fenced, "it has moved"});
  }
  detail::Epochs epochsFrom(const detail::Target&) const override { return {}; }
  void unloaded(const detail::Target&) override {}
  bool serves(std::uint64_t) const override { return true; }

  using Remoting = detail::Remoting;
  detail::Exposure nothing_;
  std::unique_ptr<Remoting> remoting_;
};

struct Step {
  Type type;
  std::string text;
  detail::Epochs epochs;
};

/// What the client does in the recording, and how each step came out.
Task<Result<std::string>> playScript(System& system) {
  const auto polly = system.remote<Parrot>("server/polly");
  const std::vector<Step> steps{{Type::Ask, "too late", {0, 0, servedEpoch - 1}},
                                {Type::Ask, "asked", {0, 0, servedEpoch}},
                                {Type::Send, "sent", {0, 0, servedEpoch}},
                                {Type::Delivery, "delivered", {3, 500, servedEpoch}},
                                {Type::Release, "", {3, 501, servedEpoch}},
                                {Type::Stop, "", {0, 0, servedEpoch}},
                                {Type::Join, "", {0, 0, servedEpoch}}};
  const detail::Transmission header{{1, {1, 2}}, {}};
  std::string log;
  for (const Step& step : steps) {
    HandMadeParcel tracked(step.type, detail::RefAccess::target(polly),
                           step.text.empty() ? nullptr : detail::makeBody<Say>(step.text), header);
    tracked.relay = detail::Envelope::Relay::Unsent;
    tracked.epochs = step.epochs;
    PERDURE_CHECK(co_await tracked.travel());
    const bool bounced = tracked.relay == detail::Envelope::Relay::Unsent;
    log += bounced ? "bounced " : tracked.answer.error != nullptr ? "failed " : "done ";
  }
  co_return log;
}

struct ScriptedMember {
  explicit ScriptedMember(Loop& loop)
      : listener(must(loop.run(listen("127.0.0.1:0")))),
        member({.name = "client", .peers = {{"server", listener.address()}}}),
        peer(loop, must(loop.run(listener.accept()))) {
    System& system = *member.site.system;
    system.launch(playScript(system),
                  [kept = log](Result<std::string> text) { kept.trySend(std::move(text)); });
  }

  Listener listener;
  Channel<Result<std::string>> log{1};
  Member member;
  RawPeer peer;
};

struct ServingMember {
  explicit ServingMember(Loop& loop) : peer(loop, must(loop.run(connect(member.address())))) {}

  Member member{{.name = "server", .listen = "127.0.0.1:0"}};
  RawPeer peer;
};

TEST_CASE("a node answers the recorded relays as version 2 did") {
  Loop loop;
  ServingMember server(loop);
  replay("relaying-2.txt", server.peer, true);
  CHECK(server.member.site.heard.lines() == std::vector<std::string>{"asked", "sent", "delivered"});
  CHECK(server.member.epochs.lines() ==
        std::vector<std::string>{"0/0 to 699", "0/0 to 700", "0/0 to 700", "3/500 to 700",
                                 "3/501 to 700", "0/0 to 700", "0/0 to 700"});
}

TEST_CASE("a node relays to the recorded one as version 2 did") {
  Loop loop;
  ScriptedMember client(loop);
  replay("relaying-2.txt", client.peer, false);
  CHECK(must(client.member.site(client.log.receive())) == "bounced done done done done done done ");
}

TEST_CASE("an actor is in the partition that version 1 gave it") {
  const auto partitionOf = [](std::string_view kind, std::string_view name) {
    return detail::partitionOf(detail::ActorKey(detail::ActorKey::make(kind, name)), 1000);
  };
  CHECK(partitionOf("account", "ada") == 839);
  CHECK(partitionOf("", "queue") == 105);
}

TEST_CASE("record the relays between two real systems", "[.record]") {
  Loop loop;
  ServingMember server(loop);
  ScriptedMember client(loop);
  record(client.peer, server.peer, "><><><><><><><><><");
}

}  // namespace
}  // namespace perdure::test::relaying
