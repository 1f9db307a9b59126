// Real systems on loopback, and the actor that the tests talk to.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <perdure/perdure.hpp>
#include <thread>

#include "support/catch.hpp"

namespace perdure::test {

struct Say {
  using Reply = std::string;
  std::string text;
  PERDURE_RECORD("test.say", text);
};
struct Inflate {
  using Reply = std::string;
  std::uint64_t size = 0;
  PERDURE_RECORD("test.inflate", size);
};
/// Not answered until the actor stops.
struct Hold {
  PERDURE_RECORD("test.hold");
};
/// Keeps the actor's turn until the notebook's gate is closed.
struct Block {
  PERDURE_RECORD("test.block");
};
/// Asks `other` to say its piece, and answers with a reference to the actor itself.
struct Introduce {
  using Reply = ActorRef<Messages<Say>>;
  ActorRef<Messages<Say>> other;
  PERDURE_RECORD("test.introduce", other);
};
struct CountHeld {
  using Reply = std::pair<int, int>;  // all, and the abandoned among them
  PERDURE_RECORD("test.countHeld");
};

/// Lines that any thread adds to.
class Notebook {
 public:
  void add(std::string line) {
    const std::lock_guard lock(mutex_);
    lines_.push_back(std::move(line));
  }
  std::vector<std::string> lines() const {
    const std::lock_guard lock(mutex_);
    return lines_;
  }
  std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return lines_.size();
  }

  Channel<bool> gate{1};

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

class Parrot : public Actor<Messages<Say, Inflate, Hold, Block, Introduce, CountHeld>> {
 public:
  explicit Parrot(Notebook* heard) : heard_(heard) {}

  Task<Result<std::string>> handle(Say say) {
    if (say.text == "no") co_return fail("parrots never say no");
    heard_->add(say.text);
    co_return std::string(id()) + " says " + say.text;
  }
  Task<std::string> handle(Inflate request) { co_return std::string(request.size, 'x'); }
  Task<void> handle(Hold, Responder<void> responder) {
    held_.push_back(std::move(responder));
    co_return;
  }
  Task<void> handle(Block) { co_await heard_->gate.receive(); }
  Task<Result<ActorRef<Messages<Say>>>> handle(Introduce request) {
    PERDURE_CHECK(co_await request.other.ask<Say>("hello from " + std::string(id())));
    co_return self();
  }
  Task<std::pair<int, int>> handle(CountHeld) {
    const auto abandoned = std::ranges::count_if(held_, &Responder<void>::abandoned);
    co_return std::pair(static_cast<int>(held_.size()), static_cast<int>(abandoned));
  }

 private:
  Notebook* heard_;
  std::vector<Responder<void>> held_;
};

/// A system with an exposed Parrot named "polly".
struct Site {
  explicit Site(Options options) {
    options.logLevel = LogLevel::Warning;
    options.limits.stall = Duration::max();  // or a slow machine would add to the warnings
    options.log = [this](LogLevel, std::string_view line) { warnings.add(std::string(line)); };
    options.onDeadLetter = [this](const DeadLetter& letter) {
      deadLetters.add(letter.destination + ": " + letter.error.message);
    };
    system = must(System::start(std::move(options)));
    polly = system->spawn<Parrot>("polly", &heard);
    system->expose(polly);
  }
  ~Site() { heard.gate.close(); }

  template <class T>
  Result<T> operator()(Task<Result<T>> task) const {
    return system->blockOn(std::move(task));
  }

  Notebook heard;
  Notebook warnings;
  Notebook deadLetters;
  std::unique_ptr<System> system;
  ActorRef<Parrot> polly;
};

inline void eventually(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace perdure::test
