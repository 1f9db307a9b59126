#include "perdure/persistence/detail/committer.hpp"

#include <algorithm>

#include "perdure/persistence/detail/durable_cell.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t maxMergedBytes = std::size_t{1} << 20;
/// A batch that has grown past this gives its memory back.
constexpr std::size_t bytesKeptPerBatch = std::size_t{2} << 20;

}  // namespace

Committer::Committer(Scheduler& scheduler, Journal* journal, Counter& batches)
    : scheduler_(scheduler), journal_(journal), batches_(batches), open_(takeFlight()) {}

Committer::~Committer() {
  for (const auto& flight : flights_) flight->committer = nullptr;
}

Committer::Flight* Committer::takeFlight() {
  if (spare_.empty()) {
    Flight& flight = *flights_.emplace_back(std::make_shared<Flight>());
    flight.committer = this;
    flight.home = scheduler_.port();
    return &flight;
  }
  Flight* flight = spare_.back();
  spare_.pop_back();
  return flight;
}

AtomicWrite& Committer::add(DurableCell& cell, std::uint64_t ticket) {
  if (open_->writes.empty()) {
    scheduler_.atEndOfTick(submitJob_);
    batches_.add();
  } else if (AtomicWrite& last = open_->writes.back();
             open_->writers.back().cell == &cell &&
             last.frames.events.size + last.frames.ledger.size < maxMergedBytes) {
    open_->writers.back().lastTicket = ticket;
    return last;
  }
  open_->writers.push_back({&cell, ticket, ticket});
  return cell.beginWrite(*open_);
}

void Committer::forget(const Shard::Selection& selected) {
  for (const auto& flight : flights_) {
    for (Writer& writer : flight->writers) {
      if (writer.cell != nullptr && selected(*writer.cell->target())) writer.cell = nullptr;
    }
  }
}

void Committer::submit() {
  submitJob_.unlink();
  if (landJob_.linked()) ++submitted_;
  Flight* flight = std::exchange(open_, takeFlight());
  flight->time = scheduler_.platform().wallClock();
  flight->counted = flight->bytes();
  flyingBytes_ += flight->counted;
  // A bare pointer fits inside std::function, and the journal holds the batch while it calls.
  journal_->append(flight->shared_from_this(), [flight] {
    flight->whilePosted = flight->shared_from_this();
    flight->home->post(*flight);
  });
}

void Committer::Flight::run() {
  const auto self = std::move(whilePosted);
  if (committer == nullptr) return;
  committer->returned_.pushBack(*this);
  if (!committer->landJob_.linked()) committer->landSome();
}

// A commit brings many batches back at once. Landing one for each round of the ready queue keeps
// its actors in the cache until they have written again. It never lands fewer than were submitted.
void Committer::landSome() {
  if (returned_.empty()) return;
  std::size_t count = std::max<std::size_t>(1, std::exchange(submitted_, 0));
  for (; count > 0 && !returned_.empty(); --count) landed(*returned_.popFront());
  scheduler_.schedule(landJob_);
}

void Committer::landed(Flight& flight) {
  auto failure = flight.failures.begin();
  for (std::size_t index = 0; index < flight.writers.size(); ++index) {
    const Writer& writer = flight.writers[index];
    const Writer& later = flight.writers[std::min(index + 4, flight.writers.size() - 1)];
    if (later.cell != nullptr) prefetch(*later.cell);
    if (failure != flight.failures.end() && failure->index == index) {
      Error& error = (failure++)->error;
      if (writer.cell != nullptr) writer.cell->writeFailed(writer.firstTicket, std::move(error));
    } else if (writer.cell != nullptr) {
      writer.cell->writeLanded(writer.lastTicket);
    }
  }
  flyingBytes_ -= flight.counted;
  batches_.add(-1);
  flight.clear();
  flight.writers.clear();
  for (std::string* frames : {&flight.frames.events, &flight.frames.ledger}) {
    if (frames->capacity() > bytesKeptPerBatch) frames->shrink_to_fit();
  }
  spare_.push_back(&flight);
  if (pendingBytes() >= congestedBytes) return;
  while (Job* job = stalled_.popFront()) scheduler_.schedule(*job);
}

}  // namespace perdure::detail
