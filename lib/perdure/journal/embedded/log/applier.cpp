#include "perdure/journal/embedded/log/applier.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/prefetch.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::wal {
namespace {

/// An actor's writes lie far apart, so each is fetched this many writes before its turn. More
/// overlaps more misses, until the first are evicted unused (`persist-many`).
constexpr std::size_t writesFetchedAhead = 8;
constexpr std::size_t usualWriteSize = 192;

bool includes(PerStream<std::uint64_t> stored, const Window::Actor& actor) {
  return stored.events >= actor.last.events && stored.ledger >= actor.last.ledger;
}

bool isStaged(const Window& window, blocks::CommitBuilder& builder) {
  return std::ranges::all_of(window.actors(), [&](const Window::Actor& actor) {
    return includes(builder.lastRecords(window.keyOf(actor)).value_or(actor.last), actor);
  });
}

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

bool Applier::stage(const Window& window, blocks::CommitBuilder& builder, std::uint64_t budget) {
  if (next_ == 0) groupByActor(window);
  const std::uint64_t before = builder.stagedBytes();
  for (; next_ < ends_.size(); ++next_) {
    if (builder.stagedBytes() - before > budget) return false;
    placed_.clear();
    // An actor's flag may be left from a write that was discarded.
    if (!window.hasTags() || !window.actors()[next_].hasTags) stageActor(window, next_, builder);
  }
  restart();
  if (window.hasTags()) stageTagged(window, builder);
  audit([&] { return isStaged(window, builder); }, "the store gets every write of a window");
  return true;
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
  const std::string_view key = window.keyOf(actor);
  const PerStream<std::uint64_t> stored = builder.lastRecords(key).value_or(actor.before);
  if (includes(stored, actor)) {
    return probe<"journal: an actor's part of a window was applied already">();
  }
  for (const Stream stream : {Stream::Events, Stream::Ledger}) {
    mergers_[stream].begin(key, stream, stored[stream] + 1);
  }
  bool follows = false;
  blocks::HeadChange change;
  operations_.clear();
  for (std::size_t next = ends_[index] - actor.writes; next < ends_[index]; ++next) {
    const std::size_t ahead = std::min(next + writesFetchedAhead, offsets_.size() - 1);
    prefetch(window.bytesAt(offsets_[ahead]), usualWriteSize);
    const LoggedWrite write = window.writeAt(offsets_[next]);
    follows = follows || write.expected == stored;
    if (!follows) continue;
    mergers_.events.add(write);
    mergers_.ledger.add(write);
    change.trim.ledger = std::max(change.trim.ledger, write.trimLedger);
    if (write.wake) change.wake = write.wake;
    if (actor.hasOperations) operations_.append(write.operations);
  }
  if (!follows) {
    throw StoreFailure(
        ErrorCode::Corrupt,
        fmt::format("its commit log does not go on from the last records of actor {}",
                    blocks::nameOf(key)),
        StoreFailure::Effect::Fatal);
  }
  builder.stageAcknowledged({mergers_.events.finish(), mergers_.ledger.finish()}, change,
                            operations_, placed_);
}

void Applier::stageTagged(const Window& window, blocks::CommitBuilder& builder) {
  placed_.clear();
  placedEnds_.clear();
  for (std::size_t index = 0; index < ends_.size(); ++index) {
    if (window.actors()[index].hasTags) stageActor(window, index, builder);
    placedEnds_.push_back(placed_.size());
  }
  for (const std::uint32_t index : window.tagged()) {
    const auto [offset, actor] = window.writes()[index];
    const std::size_t start = actor == 0 ? 0 : placedEnds_[actor - 1];
    const auto runs = std::span(placed_).subspan(start, placedEnds_[actor] - start);
    const LoggedWrite write = window.writeAt(offset);
    // An earlier commit stored the write, and its tags with it.
    if (runs.empty() || write.expected.events + 1 < runs.front().first) continue;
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
