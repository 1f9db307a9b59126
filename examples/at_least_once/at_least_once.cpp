// A sender that keeps trying. Start it first, and the destination whenever you like:
//
//     at_least_once sender --journal hellos.db --redeliver-ms 1000
//     at_least_once destination
//
// The destination is a plain actor, so a crash can make it see a hello twice.
#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>
#include <perdure/perdure.hpp>

namespace {

using perdure::Messages;
using perdure::Result;
using perdure::Task;

struct Hello {
  std::string text;
  PERDURE_RECORD("hello", text);
};

class Destination : public perdure::Actor<Messages<Hello>> {
 public:
  /// Returning is the confirmation.
  Task<void> handle(Hello hello) {
    std::cout << "received " << hello.text << '\n';
    co_return;
  }
};

struct Settings {
  std::string journal;
  std::string address = "127.0.0.1:7701";
  int hellos = 3;
  int redeliverMs = 5000;
  std::size_t burst = 100;
  int warnAfter = 5;
  bool abandon = false;
};

struct Greet {};
struct Greeted {
  PERDURE_RECORD("greeted");
};
struct Greetings {
  using Events = perdure::Events<Greeted>;
  int count = 0;
  void apply(const Greeted&) { ++count; }
};

class Sender : public perdure::PersistentActor<Greetings, Messages<Greet>> {
 public:
  Sender(perdure::ActorRef<Destination> destination, Settings settings)
      : destination_(std::move(destination)), settings_(std::move(settings)) {}

  perdure::PersistenceOptions options() const override {
    const std::chrono::milliseconds interval(settings_.redeliverMs);
    return {.redeliverAfter = interval,
            .maxRedeliverAfter = interval,
            .warnAfterAttempts = settings_.warnAfter,
            .window = settings_.burst};
  }

  /// Answers once nothing is unconfirmed.
  Task<void> handle(Greet, perdure::Responder<void> responder) {
    while (state().count < settings_.hellos) {
      const std::string text = "hello-" + std::to_string(state().count + 1);
      co_await persist(Greeted{}, deliver<Hello>(destination_, text));
      std::cout << "stored " << text << '\n';
    }
    background(answerWhenSettled(std::move(responder)));
  }

  Task<Result<void>> onUnconfirmed(perdure::Unconfirmed delivery) override {
    const std::string text = delivery.message<Hello>().value_or(Hello()).text;
    std::cout << text << " is unconfirmed after " << delivery.attempts() << " attempts\n";
    if (settings_.abandon) {
      co_await persist(abandonDelivery(delivery.id()));
      std::cout << "abandoned " << text << '\n';
    }
    co_return {};
  }

 private:
  // A handler that waited for this would keep the turn, and `onUnconfirmed` could not run.
  Task<Result<void>> answerWhenSettled(perdure::Responder<void> responder) {
    co_await unconfirmedAtMost(0);
    responder.reply({});
    co_return {};
  }

  perdure::ActorRef<Destination> destination_;
  Settings settings_;
};

Task<Result<void>> send(perdure::System& system, Settings settings) {
  const auto destination = system.remote<Destination>("destination/hellos");
  const auto sender = system.spawn<Sender>("sender", destination, settings);
  PERDURE_CHECK(co_await sender.withTimeout(perdure::Duration::max()).ask<Greet>());
  std::cout << "nothing is unconfirmed\n";
  co_return {};
}

Task<Result<void>> receive(perdure::System& system) {
  system.expose(system.spawn<Destination>("hellos"));
  std::cout << "listening on " << system.address() << '\n';
  co_await system.stopRequested();
  co_return {};
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App arguments("Delivers hellos to another process, however late that starts.");
  arguments.require_subcommand(1)->option_defaults()->always_capture_default();
  auto* destination = arguments.add_subcommand("destination", "Print what arrives");
  destination->add_option("--listen", settings.address, "Where to listen");
  auto* sender = arguments.add_subcommand("sender", "Deliver, and end once all is settled");
  sender->add_option("--journal", settings.journal, "Where to store the hellos")->required();
  sender->add_option("--to", settings.address, "Where the destination listens");
  sender->add_option("--hellos", settings.hellos, "How many, counting those of earlier runs");
  sender->add_option("--redeliver-ms", settings.redeliverMs, "The wait before a resend")
      ->check(CLI::PositiveNumber);
  sender->add_option("--burst", settings.burst, "How many are in flight at once")
      ->check(CLI::PositiveNumber);
  sender->add_option("--warn-after", settings.warnAfter, "Unanswered sends before a warning")
      ->check(CLI::PositiveNumber);
  sender->add_flag("--abandon", settings.abandon, "Give a hello up at its warning");
  CLI11_PARSE(arguments, argc, argv);

  std::cout << std::unitbuf;
  if (destination->parsed()) {
    return perdure::run({.listen = settings.address, .name = "destination"}, receive) ? 0 : 1;
  }
  const perdure::Options options{
      .journal = settings.journal, .peers = {{"destination", settings.address}}, .name = "sender"};
  const auto app = [&](perdure::System& system) { return send(system, settings); };
  return perdure::run(options, app) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "at_least_once: " << error.what() << '\n';
  return 1;
}
