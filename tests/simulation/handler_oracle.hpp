// Judges what became of messages whose handlers ran random programs.
//
// The oracle knows only the promises. A handler tells it what it does, as it does it, and a sender
// or an operator tells it what was held and decided. In the end it compares that with what is
// stored. Nothing reports a confirmation: a delivery that settled with no decision and no
// compensation was confirmed.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "simulation/workload.hpp"

namespace perdure::simulated::handlers {

/// How a message reaches its handler.
enum class Channel : std::uint8_t { Delivery, Timer, Ask };

/// What the promises make of a write.
enum class Place : std::uint8_t {
  /// It has `keepPending`, and comes before the atomic group.
  Pending,
  /// It is the first other write, or follows that with no suspension in between.
  Atomic,
  Later,
  /// It is later, and has `mayBeLost`.
  Expendable,
  Refused,
};

enum class Ending : std::uint8_t {
  /// The program did not reach its end: a crash, a restart, a cancellation or a failed commit.
  CutShort,
  Success,
  /// `fail("reason")`.
  Rejection,
  /// Any other error, an exception, or a Responder that was dropped.
  Failure,
};

/// One call of a handler or of `onRejected`, with the tasks that it hands its Responder to.
struct Run {
  struct Write {
    Place place = Place::Atomic;
    bool stored = false;
  };

  bool made(Place place) const;
  bool stored(Place place) const;
  /// It ended in another way than its atomic group, or the lack of one, stands for.
  bool failed() const;

  std::uint32_t number = 0;
  std::uint64_t token = 0;
  std::vector<Write> writes;
  /// Its atomic group has `reject`.
  bool rejects = false;
  /// It has been suspended since its atomic group began.
  bool groupEnded = false;
  Ending ending = Ending::CutShort;
};

/// The event of each write.
struct Mark {
  std::uint32_t run = 0;
  std::uint32_t write = 0;
  PERDURE_RECORD("handlers.mark", run, write);
};

class Oracle {
 public:
  explicit Oracle(Trial& trial) : trial_(trial) {}

  /// A new token, from 1. An ask has no sender.
  std::uint64_t add(Channel channel, std::uint32_t sender, std::uint32_t receiver);
  Channel channelOf(std::uint64_t token) const { return jobs_.at(token - 1).channel; }
  /// The reference lasts as long as the oracle.
  Run& beginRun(std::uint64_t token, bool compensates);
  std::size_t runsOf(std::uint64_t token) const;

  /// The answer to the ask, or to the request that was to store the delivery or the timer.
  void answered(std::uint64_t token, const Result<void>& answer);
  void held(std::uint64_t token, Hold hold, bool byOnHeld);
  bool ranOnHeld(std::uint64_t token) const { return jobs_.at(token - 1).ranOnHeld; }
  /// Before the decision is made, since a crash can hide whether it was stored.
  void deciding(std::uint64_t token, Hold hold, Decision decision);
  void decided(std::uint64_t token) { ++jobs_.at(token - 1).certainDecisions; }

  /// `sent` has the stored deliveries and timers, and `marks` the stored writes, each actor's in
  /// their order.
  void check(std::span<const std::uint64_t> sent, std::span<const Mark> marks);

 private:
  /// The handling of a message, or the compensation for it.
  struct Stage {
    std::vector<const Run*> runs;
    bool held = false;
    std::vector<Decision> decisions;
  };
  struct Job {
    std::size_t decisions(Decision decision) const;

    std::uint64_t token = 0;
    Channel channel = Channel::Ask;
    std::uint32_t sender = 0;
    std::uint32_t receiver = 0;
    std::optional<Result<void>> answer;
    Stage handling;
    Stage compensation;
    bool ranOnHeld = false;
    std::size_t certainDecisions = 0;
    std::size_t runsBeforeDecision = 0;
    /// Its place in `sent`, if it is there.
    std::optional<std::size_t> position;
  };

  void expect(bool holds, const Job& job, std::string_view promise) const;
  Stage& stageOf(std::uint64_t token, Hold hold);
  void checkAsk(const Job& job) const;
  void checkSending(const Job& job) const;
  void checkStage(const Job& job, const Stage& stage, std::size_t repeats) const;
  void checkOutcome(const Job& job) const;
  void checkOrder(std::span<const Mark> marks) const;

  Trial& trial_;
  std::vector<Job> jobs_;
  std::deque<Run> runs_;
};

}  // namespace perdure::simulated::handlers
