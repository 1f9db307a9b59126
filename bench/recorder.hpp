// The persistent actor that most benchmarks drive, and the loop that drives it.
#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <perdure/perdure.hpp>
#include <string>
#include <vector>

#include "harness/bench.hpp"
#include "peers/peers.hpp"

namespace perdure::bench {

/// Random bytes, the first eight of which are its number in its actor's history.
struct Noted {
  std::string bytes;
  PERDURE_RECORD("bench.noted", bytes);

  /// One whose encoding has exactly this size.
  static Noted ofSize(std::size_t encodedSize);
  void stamp(std::uint64_t number) { std::memcpy(bytes.data(), &number, sizeof number); }
  std::uint64_t number() const {
    std::uint64_t number = 0;
    std::memcpy(&number, bytes.data(), sizeof number);
    return number;
  }
};

/// Counts only the events that come in order, so any loss or repeat shows in the count.
struct Tally {
  using Events = perdure::Events<Noted>;
  std::uint64_t count = 0;
  void apply(const Noted& event) { count = event.number() == count + 1 ? count + 1 : 0; }
  PERDURE_RECORD("bench.tally", count);
};

// Each is answered with the count.
struct Note {
  using Reply = std::uint64_t;
};
struct NoteAsync {
  using Reply = std::uint64_t;
};
struct NoteMany {
  using Reply = std::uint64_t;
  std::size_t count = 0;
  std::size_t inFlight = 0;
};
struct GetCount {
  using Reply = std::uint64_t;
  PERDURE_RECORD("bench.getCount");
};

/// Takes no snapshots, since no baseline does.
class Recorder : public PersistentActor<Tally, Messages<Note, NoteAsync, NoteMany, GetCount>> {
 public:
  /// All recorders, on their one thread, share `event`, as the baselines reuse their buffer.
  explicit Recorder(Noted* event) : event_(event) {}
  PersistenceOptions options() const override { return {.snapshotEvery = 0}; }

  Task<std::uint64_t> handle(Note) {
    event_->stamp(state().count + 1);
    co_await persist(*event_);
    co_return state().count;
  }
  Task<std::uint64_t> handle(NoteAsync) {
    event_->stamp(state().count + 1);
    co_await persistAsync(*event_);
    co_return state().count;
  }
  Task<std::uint64_t> handle(NoteMany request) {
    std::deque<Write> writes;
    for (std::size_t left = request.count; left > 0 || !writes.empty(); writes.pop_front()) {
      for (; left > 0 && writes.size() < request.inFlight; --left) {
        event_->stamp(state().count + 1);
        writes.push_back(persistAsync(*event_));
      }
      co_await writes.front();
    }
    co_return state().count;
  }
  Task<std::uint64_t> handle(GetCount) { co_return state().count; }

 private:
  Noted* event_;
};

/// A benchmark fills mailboxes on purpose, and no slow disk should make it time out.
inline constexpr Duration patience = std::chrono::minutes(10);

/// A running system that hosts Recorders.
class Recorders {
 public:
  explicit Recorders(Options options, std::size_t eventSize = Job().eventSize);

  System& system() const { return *system_; }
  ActorRef<Recorder> operator[](std::size_t index) const {
    return entities_[std::to_string(index)].withTimeout(patience);
  }
  std::vector<ActorRef<Recorder>> first(std::size_t actors) const;
  /// Asks the first `actors` recorders for their counts, which loads them.
  std::uint64_t totalCount(std::size_t actors) const;

 private:
  Noted event_;
  std::unique_ptr<System> system_;
  Entities<Recorder> entities_;
};

/// Sends `count` requests, `inFlight` at a time. `request(i)` gives the task that awaits answer
/// number i. One in `timeEvery` is timed, as reading the clock for each would slow the rest.
template <class Request>
class ClosedLoop {
 public:
  ClosedLoop(std::size_t count, std::size_t inFlight, Request request)
      : count_(count), inFlight_(inFlight), request_(std::move(request)) {}

  /// Answers a second, and their latency.
  Sample run(System& system) {
    latencies_.reserve(count_ / timeEvery_ + 1);
    const auto start = Clock::now();
    must(system.blockOn(runClients()));
    const double rate = ratePerSecond(count_, start);
    return {.value = rate, .latency = latencies_.percentiles()};
  }

 private:
  Task<Result<void>> runClients() {
    TaskGroup clients;
    for (std::size_t i = 0; i < std::min(inFlight_, count_); ++i) clients.spawn(client(i));
    co_return co_await clients.join();
  }

  Task<Result<void>> client(std::size_t first) {
    for (std::size_t i = first; i < count_; i += inFlight_) {
      const bool timed = i % timeEvery_ == 0;
      const auto start = timed ? Clock::now() : Clock::time_point();
      PERDURE_CHECK(co_await request_(i));
      if (timed) latencies_.add(Clock::now() - start);
    }
    co_return {};
  }

  std::size_t count_;
  std::size_t inFlight_;
  std::size_t timeEvery_ = inFlight_ < 100 ? 1 : 17;
  Request request_;
  Latencies latencies_;
};

/// Each of `job.width` loaded actors has one ask in flight, and answers it after `persist`.
Sample persistMany(const Options& options, const Job& job);
/// One handler calls `persistAsync` for each event and awaits each, with `job.width` in flight.
Sample persistPipelined(const Options& options, const Job& job);
/// One actor has `job.width` asks in flight, and answers each after `persistAsync`.
Sample persistAsked(const Options& options, const Job& job);

}  // namespace perdure::bench
