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

// Each carries the bytes of an event, and is answered with the count.
struct Note {
  using Reply = std::uint64_t;
  std::string bytes;
};
struct NoteAsync {
  using Reply = std::uint64_t;
  std::string bytes;
};
struct NoteMany {
  using Reply = std::uint64_t;
  std::string bytes;
  std::size_t count = 0;
  std::size_t inFlight = 0;
};
struct GetCount {
  using Reply = std::uint64_t;
  PERDURE_RECORD("bench.getCount");
};

class Recorder : public PersistentActor<Tally, Messages<Note, NoteAsync, NoteMany, GetCount>> {
 public:
  explicit Recorder(const PersistenceOptions* options) : options_(options) {}
  PersistenceOptions options() const override { return *options_; }

  Task<std::uint64_t> handle(Note note) {
    Noted event{std::move(note.bytes)};
    event.stamp(state().count + 1);
    co_await persist(event);
    co_return state().count;
  }
  Task<std::uint64_t> handle(NoteAsync note) {
    Noted event{std::move(note.bytes)};
    event.stamp(state().count + 1);
    co_await persistAsync(event);
    co_return state().count;
  }
  Task<std::uint64_t> handle(NoteMany request) {
    Noted event{std::move(request.bytes)};
    std::deque<Write> writes;
    for (std::size_t left = request.count; left > 0 || !writes.empty(); writes.pop_front()) {
      for (; left > 0 && writes.size() < request.inFlight; --left) {
        event.stamp(state().count + 1);
        writes.push_back(persistAsync(event));
      }
      co_await writes.front();
    }
    co_return state().count;
  }
  Task<std::uint64_t> handle(GetCount) { co_return state().count; }

 private:
  const PersistenceOptions* options_;
};

/// For a request that stands for a whole job.
inline constexpr Duration patience = std::chrono::minutes(10);

/// A running system that hosts Recorders.
class Recorders {
 public:
  explicit Recorders(Options options, const Job& job = {});

  System& system() const { return *system_; }
  const std::string& payload() const { return payload_; }
  ActorRef<Recorder> operator[](std::size_t index) const {
    return entities_[std::to_string(index)];
  }
  /// One request as a service makes it: the entity is found by its id, and gets its own copy of
  /// the payload.
  template <class Message = Note>
  Task<Result<std::uint64_t>> note(std::size_t index) const {
    return (*this)[index].ask<Message>(payload_);
  }
  /// Asks the first `actors` recorders for their counts, which loads them.
  std::uint64_t totalCount(std::size_t actors) const;

 private:
  std::string payload_;
  PersistenceOptions persistence_;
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
