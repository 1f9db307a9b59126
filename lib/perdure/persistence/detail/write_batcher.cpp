#include "perdure/persistence/detail/write_batcher.hpp"

#include <algorithm>

#include "perdure/actor/detail/cell_prefetch.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"

namespace perdure::detail {
namespace {

/// One actor's consecutive writes are merged up to this size (`persist-async`).
constexpr std::size_t maxMergedBytes = std::size_t{1} << 20;
/// A batch keeps its buffers for its next use, unless they have grown past this (`large-events`).
constexpr std::size_t bytesKeptPerBatch = std::size_t{2} << 20;
/// More than this in flight makes no commit more efficient (`large-events`).
constexpr std::size_t mostBytesBeforeCongestion = std::size_t{64} << 20;
/// Fewer actors than this have too few misses to overlap (`persist-one`).
constexpr std::size_t worthPrefetching = 4;

}  // namespace

WriteBatcher::WriteBatcher(Scheduler& scheduler, Journal* journal, Counter& batches,
                           MemoryPool& memory)
    : scheduler_(scheduler),
      journal_(journal),
      batches_(batches),
      open_(takeFlight()),
      memory_(memory),
      congestedBytes_(std::min(mostBytesBeforeCongestion, memory.limit() / 4)) {}

WriteBatcher::~WriteBatcher() {
  for (const auto& flight : flights_) flight->batcher = nullptr;
}

WriteBatcher::InFlightBatch* WriteBatcher::takeFlight() {
  if (spare_.empty()) {
    InFlightBatch& flight = *flights_.emplace_back(std::make_shared<InFlightBatch>());
    flight.batcher = this;
    flight.home = scheduler_.port();
    return &flight;
  }
  InFlightBatch* flight = spare_.back();
  spare_.pop_back();
  return flight;
}

std::size_t WriteBatcher::bytesOfOpenWrite(const DurableCell& cell) const {
  if (open_->writes.empty() || open_->writers.back().cell != &cell) return 0;
  return open_->writes.back().frames.events.size + open_->writes.back().frames.ledger.size;
}

AtomicWrite& WriteBatcher::add(DurableCell& cell, std::uint64_t ticket, bool atomic) {
  if (landJob_.linked()) pace_.writeMade();
  if (open_->writes.empty()) {
    scheduler_.atEndOfTick(submitJob_);
    batches_.add();
  } else if (AtomicWrite& last = open_->writes.back();
             open_->writers.back().cell == &cell &&
             (atomic || last.frames.events.size + last.frames.ledger.size < maxMergedBytes)) {
    invariant(ticket == open_->writers.back().lastTicket + 1,
              "the tickets that share a write of the journal are consecutive");
    open_->writers.back().lastTicket = ticket;
    return last;
  }
  open_->writers.push_back({&cell, ticket, ticket});
  return cell.beginWrite(*open_);
}

void WriteBatcher::forget(const Shard::Selection& selected) {
  for (const auto& flight : flights_) {
    for (PendingWrite& writer : flight->writers) {
      if (writer.cell != nullptr && selected(*writer.cell->target())) writer.cell = nullptr;
    }
  }
}

[[gnu::noinline]] void WriteBatcher::submit() {
  invariant(!open_->writes.empty() && open_->writes.size() == open_->writers.size(),
            "a batch has writes, and each has an actor to tell");
  submitJob_.unlink();
  InFlightBatch* flight = std::exchange(open_, takeFlight());
  flight->time = scheduler_.platform().wallClock();
  flight->counted = flight->bytes();
  flyingBytes_ += flight->counted;
  countMemory();
  // A bare pointer fits inside std::function, and the journal holds the batch while it calls.
  journal_->append(flight->shared_from_this(), [flight] {
    flight->whilePosted = flight->shared_from_this();
    flight->home->post(*flight);
  });
}

void WriteBatcher::InFlightBatch::run() {
  const auto self = std::move(whilePosted);
  if (batcher == nullptr) return;
  batcher->returned_.pushBack(*this);
  if (batcher->landJob_.linked()) return;
  batcher->pace_.begin(batcher->scheduler_.now());
  batcher->landSome();
}

void WriteBatcher::landSome() {
  std::size_t due = pace_.takeQuota(scheduler_, flyingBytes_);
  if (returned_.empty()) return;
  while (due != 0 && !returned_.empty()) {
    InFlightBatch& flight = *returned_.front();
    std::size_t end = flight.landed;
    for (; due != 0 && end < flight.writers.size(); ++end) {
      const PendingWrite& writer = flight.writers[end];
      due -= std::min<std::size_t>(due, writer.lastTicket - writer.firstTicket + 1);
    }
    landUpTo(flight, end);
    if (end == flight.writers.size()) recycle(*returned_.popFront());
  }
  scheduler_.schedule(landJob_);
}

void WriteBatcher::prefetchCells(std::span<const PendingWrite> writers) {
  if (writers.size() < worthPrefetching) return;
  for (const PendingWrite& writer : writers) prefetch(writer.cell, sizeof(DurableCell));
  for (unsigned step = 0; step < CellPrefetch::steps; ++step) {
    for (const PendingWrite& writer : writers) {
      if (writer.cell != nullptr) CellPrefetch::step(*writer.cell, step);
    }
  }
}

void WriteBatcher::landUpTo(InFlightBatch& flight, std::size_t end) {
  prefetchCells(std::span(flight.writers).subspan(flight.landed, end - flight.landed));
  auto failure =
      std::ranges::lower_bound(flight.failures, flight.landed, {}, &WriteBatch::Failure::index);
  for (; flight.landed < end; ++flight.landed) {
    // The cell may be gone before the rest of the batch has landed.
    const PendingWrite writer = std::exchange(flight.writers[flight.landed], {});
    if (failure != flight.failures.end() && failure->index == flight.landed) {
      Error& error = (failure++)->error;
      if (writer.cell != nullptr) writer.cell->writeFailed(writer.firstTicket, std::move(error));
    } else if (writer.cell != nullptr) {
      writer.cell->writeLanded(writer.lastTicket);
    }
  }
}

void WriteBatcher::recycle(InFlightBatch& flight) {
  invariant(flyingBytes_ >= flight.counted, "a batch comes back once");
  flyingBytes_ -= flight.counted;
  countMemory();
  batches_.add(-1);
  flight.clear();
  flight.writers.clear();
  flight.landed = 0;
  for (std::string* frames : {&flight.frames.events, &flight.frames.ledger, &flight.operations}) {
    if (frames->capacity() > bytesKeptPerBatch) frames->shrink_to_fit();
  }
  spare_.push_back(&flight);
  if (isCongested()) return;
  while (Job* job = stalled_.popFront()) scheduler_.schedule(*job);
}

}  // namespace perdure::detail
