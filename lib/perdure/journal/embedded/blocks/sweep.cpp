#include "perdure/journal/embedded/blocks/sweep.hpp"

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"

namespace perdure::detail::blocks {
namespace {

/// A block or page is rewritten once one part in this many is dead. More leaves less dead space,
/// and copies more live bytes to free it (`churn`). The second is for a full store.
constexpr std::uint64_t partsPerDeadPart = 3;
constexpr std::uint64_t partsPerDeadPartWhenFull = 16;

}  // namespace

bool Sweeper::advance(SweepCursor& cursor, std::uint64_t end, std::uint64_t budget, bool eager) {
  eager_ = eager;
  knownKey_.clear();
  for (std::uint64_t seen = 0; seen < budget;) {
    const char table = cursor.next.front();
    const bool inBlocks = table == static_cast<char>(Table::Blocks);
    const auto entry = editor_.view().atOrAfter(cursor.next);
    if (!entry || entry->key < cursor.next || entry->key.front() != table ||
        (inBlocks && entry->key >= std::string_view(blockKey(end)))) {
      if (!inBlocks) return false;
      cursor.next = Key(Table::TagPages);
      continue;
    }
    cursor.next.assign(entry->key).push_back('\0');
    seen += entry->value.size() + entry->key.size();
    std::uint64_t kept = entry->value.size();
    unlessDamaged([&] { kept = inBlocks ? sweepBlock(*entry) : sweepTagPage(*entry); });
    if (inBlocks) cursor.keptBytes += kept;
  }
  return true;
}

std::uint64_t Sweeper::trimmed(std::string_view key, Stream stream) {
  if (key != knownKey_) {
    const auto head = readUnlessDamaged([&] { return heads_.current(editor_.view(), key); });
    known_ = head.value_or(ActorHead());
    knownKey_ = key;
  }
  return known_.streams[stream].trimmed;
}

bool Sweeper::worthRewriting(std::uint64_t live, std::uint64_t total) const {
  return (total - live) * (eager_ ? partsPerDeadPartWhenFull : partsPerDeadPart) >= total;
}

std::uint64_t Sweeper::sweepBlock(const KeyValue& block) {
  const std::uint64_t number = lastNumberOf(block.key);
  directory_.read(number, block.value);
  live_.clear();
  deadMarks_.clear();
  std::uint64_t total = 0;
  std::uint64_t live = 0;
  for (const Run& run : directory_.runs()) {
    total += run.footprint();
    if (run.count == 0) continue;
    const std::uint64_t upTo = trimmed(run.key, run.stream);
    if (run.last() <= upTo) {
      if (run.marked) deadMarks_.emplace_back(markKey(run.key, run.stream, run.last()));
      continue;
    }
    live_.push_back(run);
    const std::uint64_t dead = upTo < run.first ? 0 : upTo - run.first + 1;
    live += run.footprint() - run.frames.size() / run.count * dead;
  }
  if (!worthRewriting(live, total)) return block.value.size();

  builder_.start(number);
  for (Run& run : live_) {
    // A fresh checksum would hide the damage.
    if (!run.intact()) return block.value.size();
    if (const std::uint64_t upTo = trimmed(run.key, run.stream); upTo >= run.first) {
      probe<"journal: a sweep cut deleted records off a run">();
      dropFirstRecords(run, upTo - run.first + 1);
      run.previous = 0;
    }
    run.change = {};
    builder_.add(run);
  }
  for (const std::string& mark : deadMarks_) editor_.erase(mark);
  if (live_.empty()) {
    probe<"journal: a sweep erased a block">();
    editor_.erase(blockKey(number));
    return 0;
  }
  probe<"journal: a sweep rewrote a block">();
  const std::string_view rewritten = builder_.finish();
  editor_.putWhole(blockKey(number), rewritten, false);
  return rewritten.size();
}

std::uint64_t Sweeper::sweepTagPage(const KeyValue& page) {
  const Key key(page.key);
  checkKeyOf(page);
  const std::string_view body = bodyOf(page);
  const std::size_t size = body.size();
  std::string live = pruneTagPage(editor_.view(), body, [this](std::string_view actor) {
    return trimmed(actor, Stream::Events);
  });
  if (!absorbTombstonePage(editor_, key, live) && !worthRewriting(live.size(), size)) return size;
  probe<"journal: a sweep shrank or erased a page of a tag">();
  if (live.empty()) {
    editor_.erase(key);
  } else {
    editor_.put(key, live);
  }
  return live.size();
}

}  // namespace perdure::detail::blocks
