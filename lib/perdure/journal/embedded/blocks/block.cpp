#include "perdure/journal/embedded/blocks/block.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/detail/records.hpp"

namespace perdure::detail::blocks {
namespace {

enum RunFlag : std::uint8_t {
  OfLedger = 1,
  Marked = 2,
  TrimsEvents = 4,
  TrimsLedger = 8,
  SetsWake = 16,
  SetsSnapshots = 32,
  HasTimeSteps = 64,
  EveryRunFlag = 127,
};

/// A block ends with the directory's size (u32), the count of runs (u32) and a checksum (u64).
constexpr std::size_t trailerSize = 16;
constexpr std::size_t countFromEnd = 12;
constexpr std::size_t checksumFromEnd = 8;
/// An ordinal (u16) and the offset of its entry (u32).
constexpr std::size_t slotSize = 6;
constexpr std::size_t runCheckSize = sizeof(std::uint32_t);
/// The checksum, the flags and thirteen numbers.
constexpr std::size_t longestEntryFields = runCheckSize + 1 + 13 * std::size_t{10};
/// Repair takes time that grows with the square of a directory's size.
constexpr std::size_t largestRepair = std::size_t{32} << 10;

std::uint32_t runCheck(std::string_view fields, const Run& run) {
  const std::uint64_t ofSteps = run.timeSteps.empty() ? 0 : hash(run.timeSteps);
  return static_cast<std::uint32_t>(hash(fields, hash(run.frames) ^ ofSteps ^ run.position));
}

std::uint8_t flagsOf(const Run& run) {
  const HeadChange& change = run.change;
  return static_cast<std::uint8_t>(
      (run.stream == Stream::Ledger ? OfLedger : 0) | (run.marked ? Marked : 0) |
      (change.trim.events != 0 ? TrimsEvents : 0) | (change.trim.ledger != 0 ? TrimsLedger : 0) |
      (change.wake ? SetsWake : 0) | (change.snapshots ? SetsSnapshots : 0) |
      (run.timeSteps.empty() ? 0 : HasTimeSteps));
}

/// Slots lie backwards from the trailer, so that one is found without knowing their count.
const char* slotAt(std::string_view block, std::size_t index) {
  return block.data() + block.size() - trailerSize - (index + 1) * slotSize;
}

std::size_t slotsThatFit(std::string_view block) {
  return block.size() < trailerSize ? 0 : (block.size() - trailerSize) / slotSize;
}

template <class T>
T fromEnd(std::string_view block, std::size_t distance) {
  return load<T>(block.data() + block.size() - distance);
}

Run parseRun(std::string_view block, std::uint64_t number, const char* slot) {
  Run run;
  run.position = positionOf(number, load<std::uint16_t>(slot));
  FieldReader fields(block);
  fields.take(load<std::uint32_t>(slot + sizeof(std::uint16_t)));
  const std::string_view start = fields.rest();
  fields.take(runCheckSize);
  const auto flags = fields.fixed<std::uint8_t>();
  run.stream = (flags & OfLedger) != 0 ? Stream::Ledger : Stream::Events;
  run.marked = (flags & Marked) != 0;
  run.key = fields.text();
  run.first = fields.number();
  run.count = fields.number();
  const std::uint64_t back = fields.number();
  run.previous = back == 0 ? 0 : run.position - back;
  run.time = toTime(fields.number());
  FieldReader frames(block);
  frames.take(fields.number());
  run.frames = frames.take(fields.number());
  if ((flags & TrimsEvents) != 0) run.change.trim.events = fields.number();
  if ((flags & TrimsLedger) != 0) run.change.trim.ledger = fields.number();
  if ((flags & SetsWake) != 0) run.change.wake = toTime(fields.number());
  if ((flags & SetsSnapshots) != 0) {
    run.change.snapshots = SnapshotNumbers{fields.number(), fields.number()};
  }
  if ((flags & HasTimeSteps) != 0) run.timeSteps = frames.take(fields.number());
  run.entry = start.substr(0, start.size() - fields.rest().size());
  if (flags > EveryRunFlag || !ActorKey(run.key).valid() || back > run.position ||
      run.count > run.frames.size() / recordHeaderSize || (run.count != 0 && run.first == 0) ||
      run.first > std::numeric_limits<std::uint64_t>::max() - run.count) {
    corrupt("the entry of a run is malformed");
  }
  return run;
}

bool directoryIntact(std::uint64_t number, std::string_view block) {
  const auto size = fromEnd<std::uint32_t>(block, trailerSize);
  if (size < trailerSize || size > block.size()) return false;
  const std::string_view covered = block.substr(block.size() - size, size - checksumFromEnd);
  return hash(covered, number) == fromEnd<std::uint64_t>(block, checksumFromEnd);
}

bool repairOneBit(std::uint64_t number, std::string& block) {
  const std::size_t claimed = fromEnd<std::uint32_t>(block, trailerSize);
  const bool plausible = claimed >= trailerSize && claimed <= std::min(block.size(), largestRepair);
  const std::size_t reach = plausible ? claimed : trailerSize;
  for (std::size_t distance = 1; distance <= reach; ++distance) {
    char& byte = block[block.size() - distance];
    const char stored = byte;
    for (int bit = 0; bit < 8; ++bit) {
      byte = static_cast<char>(stored ^ (1 << bit));
      if (directoryIntact(number, block)) return true;
    }
    byte = stored;
  }
  return false;
}

}  // namespace

bool Run::intact() const {
  return load<std::uint32_t>(entry.data()) == runCheck(entry.substr(runCheckSize), *this);
}

void BlockBuilder::start(std::uint64_t number) {
  number_ = number;
  block_.clear();
  entries_.clear();
  slots_.clear();
  addFixed(block_, keyCheck(blockKey(number)));
}

RunPosition BlockBuilder::nextPosition() const {
  return positionOf(number_, static_cast<std::uint16_t>(slots_.size()));
}

std::size_t BlockBuilder::room(std::size_t blockSize, std::string_view key) const {
  const std::size_t taken = block_.size() + entries_.size() + (slots_.size() + 1) * slotSize +
                            trailerSize + key.size() + longestEntryFields;
  return blockSize - std::min(taken, blockSize);
}

void BlockBuilder::add(const Run& run) {
  std::array<char, longestEntryFields + 1 + maxKindSize + maxNameSize> entry;
  char* const fields = entry.data() + runCheckSize;
  char* end = fields;
  const auto number = [&end](std::uint64_t value) {
    end += protozero::add_varint_to_buffer(end, value);
  };
  *end++ = static_cast<char>(flagsOf(run));
  number(run.key.size());
  end += run.key.copy(end, run.key.size());
  number(run.first);
  number(run.count);
  number(run.previous == 0 ? 0 : run.position - run.previous);
  number(toNumber(run.time));
  number(block_.size());
  number(run.frames.size());
  if (run.change.trim.events != 0) number(run.change.trim.events);
  if (run.change.trim.ledger != 0) number(run.change.trim.ledger);
  if (run.change.wake) number(toNumber(*run.change.wake));
  if (run.change.snapshots) {
    for (const std::uint64_t snapshot : *run.change.snapshots) number(snapshot);
  }
  if (!run.timeSteps.empty()) number(run.timeSteps.size());
  const std::uint32_t check = runCheck({fields, end}, run);
  std::memcpy(entry.data(), &check, sizeof check);

  invariant(slots_.empty() || slots_.back().ordinal < slotOf(run.position),
            "the runs of a block have rising positions");
  slots_.push_back({slotOf(run.position), static_cast<std::uint32_t>(entries_.size())});
  entries_.append(entry.data(), static_cast<std::size_t>(end - entry.data()));
  block_.append(run.frames);
  if (!run.timeSteps.empty()) block_.append(run.timeSteps);
}

std::string_view BlockBuilder::finish() {
  const std::size_t directory = block_.size();
  block_.append(entries_);
  block_.resize(block_.size() + slots_.size() * slotSize);
  char* place = block_.data() + block_.size();
  for (const Slot& slot : slots_) {
    const auto entry = static_cast<std::uint32_t>(directory + slot.entry);
    place -= slotSize;
    std::memcpy(place, &slot.ordinal, sizeof slot.ordinal);
    std::memcpy(place + sizeof slot.ordinal, &entry, sizeof entry);
  }
  addFixed(block_, static_cast<std::uint32_t>(block_.size() - directory + trailerSize));
  addFixed(block_, static_cast<std::uint32_t>(slots_.size()));
  addFixed(block_, hash(std::string_view(block_).substr(directory), number_));
  return block_;
}

Run findRun(std::string_view block, RunPosition position) {
  const std::uint16_t wanted = slotOf(position);
  const std::size_t fit = slotsThatFit(block);
  // A run keeps its ordinal when those before it are reclaimed, so its slot can only move down.
  const std::size_t count = fit == 0 ? 0 : fromEnd<std::uint32_t>(block, countFromEnd);
  for (std::size_t index = std::min({wanted + std::size_t{1}, count, fit}); index-- > 0;) {
    const char* slot = slotAt(block, index);
    if (load<std::uint16_t>(slot) == wanted) return parseRun(block, blockOf(position), slot);
  }
  corrupt(fmt::format("block {} lacks run {}", blockOf(position), wanted));
}

void BlockDirectory::read(std::uint64_t number, std::string_view block) {
  runs_.clear();
  copy_.clear();
  if (block.size() < trailerSize) corrupt(fmt::format("block {} is cut short", number));
  if (!directoryIntact(number, block)) {
    copy_ = block;
    if (!repairOneBit(number, copy_)) {
      corrupt(fmt::format("the directory of block {} fails its checksum", number));
    }
    block = copy_;
  }
  const auto count = fromEnd<std::uint32_t>(block, countFromEnd);
  if (count > slotsThatFit(block)) corrupt(fmt::format("block {} is malformed", number));
  for (std::size_t index = 0; index < count; ++index) {
    const Run run = parseRun(block, number, slotAt(block, index));
    if (index != 0 && run.position <= runs_.back().position) {
      corrupt(fmt::format("the runs of block {} are out of order", number));
    }
    runs_.push_back(run);
  }
}

}  // namespace perdure::detail::blocks
