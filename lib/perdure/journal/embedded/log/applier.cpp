#include "perdure/journal/embedded/log/applier.hpp"

#include <algorithm>

#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail::wal {
namespace {

/// An actor's writes lie far apart, so each is fetched this many writes before its turn. More
/// overlaps more misses, until the first are evicted unused (`persist-many`).
constexpr std::size_t writesFetchedAhead = 8;
constexpr std::size_t usualWriteSize = 192;

}  // namespace

void Applier::Merger::begin(std::string_view key, Stream stream, std::uint64_t first) {
  run_ = {};
  run_.key = key;
  run_.stream = stream;
  run_.first = first;
  frames_.clear();
  timeSteps_.clear();
}

void Applier::Merger::add(const LoggedWrite& write) {
  const std::uint64_t count = write.count[run_.stream];
  if (count == 0) return;
  if (run_.count == 0) {
    // Copied only if a second write comes.
    run_.frames = write.frames[run_.stream];
    run_.time = write.time;
  } else {
    if (frames_.empty()) frames_ = run_.frames;
    frames_.append(write.frames[run_.stream]);
    if (write.time != run_.time || !timeSteps_.empty()) {
      // A step of no time is one zero byte.
      timeSteps_.resize(timeSteps_.empty() ? run_.count - 1 : timeSteps_.size());
      blocks::addTimeStep(timeSteps_, lastTime_, write.time);
      if (count > 1) timeSteps_.append(count - 1, '\0');
    }
  }
  run_.count += count;
  lastTime_ = write.time;
}

blocks::Run Applier::Merger::finish() {
  if (!frames_.empty()) run_.frames = frames_;
  run_.timeSteps = timeSteps_;
  return run_;
}

void Applier::stage(const Window& window, blocks::CommitBuilder& builder) {
  groupByActor(window);
  placed_.clear();
  placedEnds_.clear();
  for (std::size_t index = 0; index < ends_.size(); ++index) {
    stageActor(window, index, builder);
    placedEnds_.push_back(placed_.size());
  }
  stageTags(window, builder);
}

// A counting sort, which keeps the order of each actor's writes.
void Applier::groupByActor(const Window& window) {
  ends_.clear();
  std::uint32_t start = 0;
  for (const Window::Actor& actor : window.actors()) {
    ends_.push_back(std::exchange(start, start + actor.writes));
  }
  offsets_.resize(window.writes().size());
  for (const Window::Write& write : window.writes()) offsets_[ends_[write.actor]++] = write.offset;
}

void Applier::stageActor(const Window& window, std::size_t index, blocks::CommitBuilder& builder) {
  const Window::Actor& actor = window.actors()[index];
  for (const Stream stream : {Stream::Events, Stream::Ledger}) {
    mergers_[stream].begin(window.keyOf(actor), stream, actor.before[stream] + 1);
  }
  blocks::HeadChange change;
  operations_.clear();
  for (std::size_t next = ends_[index] - actor.writes; next < ends_[index]; ++next) {
    const std::size_t ahead = std::min(next + writesFetchedAhead, offsets_.size() - 1);
    prefetch(window.bytesAt(offsets_[ahead]), usualWriteSize);
    const LoggedWrite write = window.writeAt(offsets_[next]);
    mergers_.events.add(write);
    mergers_.ledger.add(write);
    change.trim.ledger = std::max(change.trim.ledger, write.trimLedger);
    if (write.wake) change.wake = write.wake;
    if (actor.hasOperations) operations_.append(write.operations);
  }
  builder.stageAcknowledged({mergers_.events.finish(), mergers_.ledger.finish()}, change,
                            operations_, placed_);
}

void Applier::stageTags(const Window& window, blocks::CommitBuilder& builder) const {
  for (const std::uint32_t index : window.tagged()) {
    const auto [offset, actor] = window.writes()[index];
    const std::size_t start = actor == 0 ? 0 : placedEnds_[actor - 1];
    const auto runs = std::span(placed_).subspan(start, placedEnds_[actor] - start);
    const LoggedWrite write = window.writeAt(offset);
    std::string_view frames = write.frames.events;
    std::uint64_t number = write.expected.events;
    for (RecordView record; takeRecord(frames, record);) {
      const auto run = std::ranges::lower_bound(runs, ++number, {}, &blocks::PlacedRun::last);
      record.forEachTag([&](std::string_view tag) {
        builder.stageAcknowledgedTag(tag, write.key, number, run->position);
      });
    }
  }
}

}  // namespace perdure::detail::wal
