// Any bytes from a peer, to a whole simulated node that has requests of its own open to that peer.
#include <fuzzer/FuzzedDataProvider.h>

#include <perdure/perdure.hpp>

#include "perdure/remote/detail/items.hpp"
#include "perdure/testkit/simulation.hpp"

namespace perdure::detail {
namespace {

using namespace std::chrono_literals;

struct Ping {
  using Reply = std::string;
  std::string text;
  ActorRef<Messages<Ping>> next;
  PERDURE_RECORD("ping", text, next);
};
struct CallBack {};
struct Pings {
  using Events = perdure::Events<Ping>;
  void apply(const Ping&) {}
};

class Pinged : public PersistentActor<Pings, Messages<Ping, CallBack>> {
 public:
  Task<std::string> handle(Ping ping) {
    co_await persistAsync(ping);
    co_return ping.text;
  }
  Task<void> handle(CallBack) {
    const auto peer = system().remote<Messages<Ping>>("peer/actor");
    co_await persist(deliver<Ping>(peer, "one"), deliver<Ping>(peer, "two"));
    invariant(peer.tell<Ping>("three").has_value(), "a tell is taken");
    co_await peer.withTimeout(2s).ask<Ping>("four");
  }
};

Task<Result<void>> exposePinged(System& system) {
  system.expose(system.spawn<Pinged>("a"));
  co_return {};
}

/// Random bytes never pass a checksum, so most inputs are the contents of sound frames.
std::string framesFrom(FuzzedDataProvider& input, FrameWriter& out) {
  const auto start = [&](Item item) -> FrameWriter& {
    return out.item().number(static_cast<std::uint8_t>(item));
  };
  start(Item::Describe).bytes(schemaOf<Ping>().description());
  start(Item::Describe).bytes(schemaOf<std::string>().description());
  start(Item::To).bytes(ActorKey::make("", "a"));
  while (input.remaining_bytes() != 0) {
    out.item().raw(input.ConsumeRandomLengthString());
    out.seal();
  }
  std::string bytes;
  out.take(bytes);
  return bytes;
}

Task<Result<void>> misbehave(ActorRef<Pinged> actor, FuzzedDataProvider& input) {
  PERDURE_TRY(Socket socket, co_await connect("node:7000"));
  FrameWriter out;
  const int stage = input.ConsumeIntegralInRange(0, 7);
  writeHello(out, {.from = "peer", .to = "node", .patience = 10s});
  std::string bytes;
  out.take(bytes);
  if (stage == 0) {
    bytes = input.ConsumeRemainingBytesAsString();
  } else if (stage == 1) {
    FrameWriter greeting;
    greeting.raw(bytes.substr(0, bytes.find('\n') + 1 + sizeof protocolVersion));
    greeting.item().raw(input.ConsumeRemainingBytesAsString());
    greeting.take(bytes);
  } else {
    PERDURE_CHECK(co_await socket.write(bytes));
    co_await sleep(500ms);
    PERDURE_CHECK(actor.tell<CallBack>());
    co_await sleep(500ms);
    bytes = stage == 2 ? input.ConsumeRemainingBytesAsString() : framesFrom(input, out);
  }
  co_await socket.write(bytes);
  co_await sleep(3s);
  co_return {};
}

void tryPeer(FuzzedDataProvider input) {
  Simulation simulation(1);
  const auto actor = simulation.addNode("node", exposePinged).system().remote<Pinged>("/a");
  invariant(simulation.blockOn(misbehave(actor, input)).has_value(), "the node takes the bytes");
  invariant(simulation.blockOn(actor.ask<Ping>("well?")) == "well?", "the node carries on");
}

}  // namespace
}  // namespace perdure::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  perdure::detail::tryPeer(FuzzedDataProvider(data, size));
  return 0;
}
