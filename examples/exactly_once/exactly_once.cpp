// A numbered stream between two processes. Kill either as often as you like and start it again:
//
//     exactly_once receiver --journal receiver.db
//     exactly_once sender --journal sender.db --count 1000000
//
// The receiver stores whatever it is handed. It looks at the numbers only to report on them.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <iostream>
#include <perdure/perdure.hpp>

namespace {

using perdure::Messages;
using perdure::Result;
using perdure::Task;

struct Number {
  std::uint64_t value = 0;
  PERDURE_RECORD("stream.number", value);
};

struct Tally {
  using Events = perdure::Events<Number>;
  std::uint64_t received = 0;
  std::uint64_t last = 0;
  /// A gap, a duplicate and a reordering each count here.
  std::uint64_t outOfPlace = 0;
  void apply(const Number& number) {
    ++received;
    if (std::exchange(last, number.value) + 1 != number.value) ++outOfPlace;
  }
  PERDURE_RECORD("stream.tally", received, last, outOfPlace);
};
struct GetTally {
  using Reply = Tally;
  PERDURE_RECORD("stream.getTally");
};

class Receiver : public perdure::PersistentActor<Tally, Messages<Number, GetTally>> {
 public:
  Task<void> handle(Number number) {
    co_await persistAsync(number);
    if (number.value % 100'000 == 0) std::cout << "stored " << number.value << '\n';
  }
  Task<Tally> handle(GetTally) { co_return state(); }
};

/// Answered when there is room for more, or with true once the receiver has stored them all.
struct SendMore {
  using Reply = bool;
  std::uint64_t upTo = 0;
};
struct Sent {
  PERDURE_RECORD("stream.sent");
};
struct Position {
  using Events = perdure::Events<Sent>;
  std::uint64_t sent = 0;
  void apply(const Sent&) { ++sent; }
  PERDURE_RECORD("stream.position", sent);
};

class Sender : public perdure::PersistentActor<Position, Messages<SendMore>> {
 public:
  explicit Sender(perdure::ActorRef<Receiver> receiver) : receiver_(std::move(receiver)) {}

  Task<void> handle(SendMore request, perdure::Responder<bool> responder) {
    const std::uint64_t last = std::min(request.upTo, state().sent + 1000);
    while (state().sent < last) persistAsync(Sent{}, deliver<Number>(receiver_, state().sent + 1));
    background(answerWhenReady(std::move(responder), last == request.upTo));
    co_return;
  }

 private:
  Task<Result<void>> answerWhenReady(perdure::Responder<bool> responder, bool allSent) {
    co_await unconfirmedAtMost(allSent ? 0 : 10'000);
    responder.reply(allSent);
    co_return {};
  }

  perdure::ActorRef<Receiver> receiver_;
};

Task<Result<void>> send(perdure::System& system, std::uint64_t count) {
  const auto receiver = system.remote<Receiver>("receiver/stream");
  const auto sender = system.spawn<Sender>("sender", receiver);
  for (bool done = false; !done;) {
    PERDURE_TRY(done, co_await sender.withTimeout(perdure::Duration::max()).ask<SendMore>(count));
  }

  // Unlike a delivery, a question is asked only once, and the receiver may be down just now.
  auto tally = co_await receiver.ask<GetTally>();
  while (!tally) {
    co_await perdure::sleep(std::chrono::milliseconds(100));
    tally = co_await receiver.ask<GetTally>();
  }
  std::cout << "received " << tally->received << ", the last " << tally->last << ", "
            << tally->outOfPlace << " out of place\n";
  co_return {};
}

Task<Result<void>> receive(perdure::System& system) {
  system.expose(system.spawn<Receiver>("stream"));
  std::cout << "listening on " << system.address() << '\n';
  co_await system.stopRequested();
  co_return {};
}

}  // namespace

int main(int argc, char** argv) try {
  std::string journal;
  std::string address = "127.0.0.1:7702";
  std::uint64_t count = 1'000'000;
  CLI::App arguments("Moves the numbers from 1 up between two processes, each once and in order.");
  arguments.require_subcommand(1)->option_defaults()->always_capture_default();
  auto* receiver = arguments.add_subcommand("receiver", "Store what arrives");
  receiver->add_option("--listen", address, "Where to listen");
  auto* sender = arguments.add_subcommand("sender", "Deliver, then print the receiver's tally");
  sender->add_option("--to", address, "Where the receiver listens");
  sender->add_option("--count", count, "How many, counting those of earlier runs");
  for (auto* each : {receiver, sender}) {
    each->add_option("--journal", journal, "A directory of its own")->required();
  }
  CLI11_PARSE(arguments, argc, argv);

  std::cout << std::unitbuf;
  if (receiver->parsed()) {
    return perdure::run({.journal = journal, .listen = address, .name = "receiver"}, receive) ? 0
                                                                                              : 1;
  }
  const perdure::Options options{
      .journal = journal, .peers = {{"receiver", address}}, .name = "sender"};
  const auto app = [&](perdure::System& system) { return send(system, count); };
  return perdure::run(options, app) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "exactly_once: " << error.what() << '\n';
  return 1;
}
