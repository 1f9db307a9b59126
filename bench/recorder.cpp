#include "recorder.hpp"

#include <random>

namespace perdure::bench {
namespace {

Task<Result<void>> addCount(ActorRef<Recorder> recorder, std::uint64_t& total) {
  PERDURE_TRY(const auto count, co_await recorder.ask<GetCount>());
  total += count;
  co_return {};
}

/// The actors' own word is not enough: a fresh system must recover the events.
void expectStored(const Options& options, std::size_t actors, const Job& job) {
  expect(Recorders(options, job).totalCount(actors) == job.events, "every event to be recovered");
}

}  // namespace

Noted Noted::ofSize(std::size_t encodedSize) {
  Noted event{std::string(encodedSize, '\0')};
  std::minstd_rand random(encodedSize);
  for (char& byte : event.bytes) byte = static_cast<char>(random());
  while (encode(event).size() > encodedSize) event.bytes.pop_back();
  return event;
}

Recorders::Recorders(Options options, const Job& job)
    : payload_(Noted::ofSize(job.eventSize).bytes),
      persistence_(job.snapshots ? PersistenceOptions() : PersistenceOptions{.snapshotEvery = 0}),
      system_(must(System::start(std::move(options)))),
      entities_(system_->host<Recorder>("recorder", &persistence_)) {}

std::uint64_t Recorders::totalCount(std::size_t actors) const {
  std::uint64_t total = 0;
  ClosedLoop(actors, 1000, [&](std::size_t i) {
    return addCount((*this)[i], total);
  }).run(system());
  return total;
}

Sample persistMany(const Options& options, const Job& job) {
  Sample sample;
  {
    const Recorders recorders(options, job);
    expect(recorders.totalCount(job.width) == 0, "an empty journal");
    sample = ClosedLoop(job.events, job.width, [&](std::size_t i) {
               return recorders.note(i % job.width);
             }).run(recorders.system());
  }
  expectStored(options, job.width, job);
  return sample;
}

Sample persistPipelined(const Options& options, const Job& job) {
  Sample sample;
  {
    const Recorders recorders(options, job);
    expect(recorders.totalCount(1) == 0, "an empty journal");
    const auto start = Clock::now();
    must(recorders.system().blockOn(recorders[0].withTimeout(patience).ask<NoteMany>(
        recorders.payload(), job.events, job.width)));
    sample.value = ratePerSecond(job.events, start);
  }
  expectStored(options, 1, job);
  return sample;
}

Sample persistAsked(const Options& options, const Job& job) {
  Sample sample;
  {
    const Recorders recorders(options, job);
    expect(recorders.totalCount(1) == 0, "an empty journal");
    sample = ClosedLoop(job.events, job.width, [&](std::size_t) {
               return recorders.note<NoteAsync>(0);
             }).run(recorders.system());
  }
  expectStored(options, 1, job);
  return sample;
}

}  // namespace perdure::bench
