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
void expectStored(const Options& options, std::size_t actors, std::size_t events) {
  expect(Recorders(options).totalCount(actors) == events, "every event to be recovered");
}

}  // namespace

Noted Noted::ofSize(std::size_t encodedSize) {
  Noted event{std::string(encodedSize, '\0')};
  std::minstd_rand random(encodedSize);
  for (char& byte : event.bytes) byte = static_cast<char>(random());
  while (encode(event).size() > encodedSize) event.bytes.pop_back();
  return event;
}

Recorders::Recorders(Options options, std::size_t eventSize)
    : event_(Noted::ofSize(eventSize)),
      system_(must(System::start(std::move(options)))),
      entities_(system_->host<Recorder>("recorder", &event_)) {}

std::vector<ActorRef<Recorder>> Recorders::first(std::size_t actors) const {
  std::vector<ActorRef<Recorder>> references;
  references.reserve(actors);
  for (std::size_t i = 0; i < actors; ++i) references.push_back((*this)[i]);
  return references;
}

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
    const Recorders recorders(options, job.eventSize);
    expect(recorders.totalCount(job.width) == 0, "an empty journal");
    const auto actors = recorders.first(job.width);
    sample = ClosedLoop(job.events, job.width, [&](std::size_t i) {
               return actors[i % job.width].ask<Note>();
             }).run(recorders.system());
  }
  expectStored(options, job.width, job.events);
  return sample;
}

Sample persistPipelined(const Options& options, const Job& job) {
  Sample sample;
  {
    const Recorders recorders(options, job.eventSize);
    expect(recorders.totalCount(1) == 0, "an empty journal");
    const auto start = Clock::now();
    must(recorders.system().blockOn(recorders[0].ask<NoteMany>(job.events, job.width)));
    sample.value = ratePerSecond(job.events, start);
  }
  expectStored(options, 1, job.events);
  return sample;
}

Sample persistAsked(const Options& options, const Job& job) {
  Sample sample;
  {
    const Recorders recorders(options, job.eventSize);
    expect(recorders.totalCount(1) == 0, "an empty journal");
    const ActorRef<Recorder> actor = recorders[0];
    sample = ClosedLoop(job.events, job.width, [&](std::size_t) {
               return actor.ask<NoteAsync>();
             }).run(recorders.system());
  }
  expectStored(options, 1, job.events);
  return sample;
}

}  // namespace perdure::bench
