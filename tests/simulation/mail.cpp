// While entities are loaded and unloaded, no accepted message is lost or overtaken.
#include "simulation/workload.hpp"

namespace perdure::simulated::mail {

using namespace std::chrono_literals;

struct Letter {
  std::uint64_t series = 0;
  std::uint32_t number = 0;
  PERDURE_RECORD("mail.letter", series, number);
};
struct Filed {
  using Events = perdure::Events<Letter>;
  std::uint64_t letters = 0;
  void apply(const Letter&) { ++letters; }
  PERDURE_RECORD("mail.filed", letters);
};
struct CountLetters {
  using Reply = std::uint64_t;
  PERDURE_RECORD("mail.countLetters");
};
using Reading = Messages<Letter, CountLetters>;

class Mail final : public Workload {
 public:
  using Workload::Workload;
  /// An actor whose writes fail again and again stops, and then its messages are dead letters.
  Faults faults() const override { return {.disk = false}; }
  void host(System& system) override;
  Task<void> act(System& system) override;
  Task<Result<void>> check(System& system) override;

  void read(const Letter& letter) {
    Series& series = series_[letter.series];
    trial.expect(letter.number > series.last, "one sender's messages are handled once, in order");
    series.last = letter.number;
    ++series.read;
  }

 private:
  struct Series {
    std::uint32_t last = 0;
    std::uint32_t read = 0;
  };

  std::uint32_t readers_ = 2 + trial.below(10);
  std::vector<Series> series_;
  /// The highest count that each clerk has answered.
  std::vector<std::uint64_t> filed_ = std::vector<std::uint64_t>(readers_);
};

class Clerk : public Subject<Mail, Filed, Reading> {
 public:
  using Subject::Subject;
  Task<void> handle(Letter letter) {
    workload_.read(letter);
    if (trial_.oneIn(2)) persistAsync(letter);
    co_return;
  }
  Task<std::uint64_t> handle(CountLetters) { co_return state().letters; }
  Task<void> onStop() override {
    if (trial_.oneIn(2)) co_await sleep(2ms);
  }
};

class Reader : public Actor<Reading> {
 public:
  explicit Reader(Mail* workload) : workload_(*workload) {}
  Task<void> handle(Letter letter) {
    workload_.read(letter);
    if (workload_.trial.oneIn(4)) co_await sleep(1ms);
  }
  Task<std::uint64_t> handle(CountLetters) { co_return 0; }

 private:
  Mail& workload_;
};

void Mail::host(System& system) {
  trial.host<Clerk>(system, "clerk", this);
  trial.host<Reader>(system, "reader", this);
}

Task<void> Mail::act(System& system) {
  const std::uint64_t number = trial.below(readers_);
  const bool clerk = !trial.oneIn(3);
  const auto reader = trial.entity<Reading>(system, clerk ? "clerk" : "reader", number);
  const std::uint64_t series = series_.size();
  series_.emplace_back();
  std::uint32_t accepted = 0;
  std::uint32_t doubtful = 0;
  for (std::uint32_t letter = 1; letter == 1 || !trial.oneIn(3); ++letter) {
    // A tell may be refused later, as a dead letter, so only a send counts as accepted.
    if (trial.oneIn(3)) {
      doubtful += reader.tell<Letter>(series, letter) ? 1 : 0;
    } else {
      const Result<void> sent = co_await reader.send<Letter>(series, letter);
      ++(sent ? accepted : doubtful);
    }
    if (trial.oneIn(2)) co_await sleep(std::chrono::microseconds(trial.below(8000)));
  }
  const std::uint64_t known = clerk ? filed_[number] : 0;
  const Result<std::uint64_t> count = co_await reader.ask<CountLetters>();
  if (!count) co_return;
  trial.expect(*count >= known, "an entity that is loaded again has all its events");
  filed_[number] = std::max(filed_[number], *count);
  // Another node may have crashed in between, with its mailboxes.
  if (number % trial.nodes.size() == trial.nodeOf(system)) {
    trial.expect(series_[series].read >= accepted, "no accepted message is lost");
  }
  trial.expect(series_[series].read <= accepted + doubtful, "no refused message is handled");
}

Task<Result<void>> Mail::check(System& system) {
  for (std::uint32_t number = 0; number < readers_; ++number) {
    const auto clerk = trial.entity<Reading>(system, "clerk", number);
    PERDURE_TRY(const std::uint64_t count, co_await clerk.ask<CountLetters>());
    trial.expect(count >= filed_[number], "a count that was answered is durable");
  }
  co_return {};
}

const Registered<Mail> registered("mail");

}  // namespace perdure::simulated::mail
