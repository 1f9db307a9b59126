#include "perdure/persistence/detail/unloader.hpp"

#include "perdure/persistence/detail/durable_cell.hpp"

namespace perdure::detail {
namespace {

/// One job unloads this many, so that messages are handled in between (`scale`).
constexpr int cellsPerSweep = 1024;
/// A cell keeps its place for this share of the idle time, which spares a busy one the relinking
/// (`persist-many`).
constexpr int coarseness = 1024;

}  // namespace

void Unloader::added() {
  if (++staying_ > limit_ && !idle_.empty()) scheduler_.schedule(job_);
}

void Unloader::idle(DurableCell& cell) {
  if (cell.unloadingRule() != Unloading::Usual) [[unlikely]] {
    if (cell.unloadingRule() == Unloading::Never) return;
    eager_.pushBack(cell);
    return scheduler_.schedule(job_);
  }
  const Duration now = scheduler_.now();
  const bool crowded = staying_ > limit_;
  if (!crowded && cell.ListHook<Unloader>::linked() && now - cell.idleSince < after_ / coarseness)
    return;
  cell.idleSince = now;
  idle_.pushBack(cell);
  if (crowded) scheduler_.schedule(job_);
  if (!timer_.pending() && after_ != Duration::max()) scheduler_.startTimer(timer_, after_);
}

void Unloader::unloadIfIdle(DurableCell& cell) {
  if (!cell.canUnload()) return;
  --staying_;
  cell.unload();
}

void Unloader::sweep() {
  for (int count = 0; count < cellsPerSweep; ++count) {
    if (DurableCell* eager = eager_.popFront()) {
      unloadIfIdle(*eager);
      continue;
    }
    DurableCell* cell = idle_.front();
    if (cell == nullptr) return;
    if (const Duration left = after_ - (scheduler_.now() - cell->idleSince);
        staying_ <= limit_ && left > Duration::zero()) {
      if (after_ != Duration::max()) scheduler_.startTimer(timer_, left);
      return;
    }
    idle_.popFront();
    unloadIfIdle(*cell);
  }
  scheduler_.schedule(job_);
}

}  // namespace perdure::detail
