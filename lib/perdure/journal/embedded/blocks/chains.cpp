#include "perdure/journal/embedded/blocks/chains.hpp"

#include <fmt/format.h>

#include <ranges>

namespace perdure::detail::blocks {
namespace {

/// A read that starts within this many records of the end walks from the head, and saves the search
/// for a mark (`scale`).
constexpr std::uint64_t shortWalk = 8;
/// Marks lie between this many blocks' worth of walking apart and twice as many. Fewer shorten the
/// walks (`replay/interleaved`), and cost more puts (`persist-many`).
constexpr std::uint64_t blocksBetweenMarks = 6;

Key markPrefix(std::string_view key, Stream stream) {
  return Key(Table::Marks).addSized(key).add(stream == Stream::Events ? "e" : "l");
}

[[noreturn]] void damagedRecord(std::string_view key, Stream stream, std::uint64_t number,
                                std::string_view cause) {
  corrupt(fmt::format("{} is damaged: {}", nameOf(key, stream, number), cause));
}

void checkRun(const Run& run, std::uint64_t number) {
  if (run.intact()) return;
  damagedRecord(run.key, run.stream, number,
                fmt::format("its run in block {} fails its checksum", blockOf(run.position)));
}

/// Moves the time of `run` on by `count` records.
void skipTimes(Run& run, std::uint64_t count) {
  FieldReader steps(run.timeSteps);
  for (; count != 0 && !steps.atEnd(); --count) run.time = takeTimeStep(steps, run.time);
  run.timeSteps = steps.rest();
}

/// The first records of `run`: as many as fit in `room`, and at least `least`.
Run firstRecords(const Run& run, std::size_t room, std::uint64_t least) {
  Run part = run;
  for (std::size_t forFrames = room;; forFrames = room - std::min(room, part.timeSteps.size())) {
    std::string_view frames = run.frames;
    part.frames = takeFrames(frames, part.count, forFrames, least);
    Run last = run;
    skipTimes(last, std::max<std::uint64_t>(part.count, 1) - 1);
    part.timeSteps = run.timeSteps.substr(0, run.timeSteps.size() - last.timeSteps.size());
    if (part.count <= least || part.frames.size() + part.timeSteps.size() <= room) return part;
  }
}

void addStamp(Chunk& chunk, std::uint64_t count, Timestamp time) {
  if (chunk.stamps.empty() || chunk.stamps.back().time != time) chunk.stamps.push_back({0, time});
  chunk.stamps.back().count += static_cast<std::uint32_t>(count);
}

/// Adds what it can of records `from` to `to` of `run`. False if the chunk is full.
bool extendChunk(Chunk& chunk, Run run, std::uint64_t from, std::uint64_t to,
                 std::size_t maxBytes) {
  if (chunk.count != 0 && chunk.frames.size() + run.frames.size() > maxBytes) return false;
  checkRun(run, from);
  dropFirstRecords(run, from - run.first);
  std::string_view frames = run.frames;
  const std::uint64_t wanted = std::min(to, run.last()) - from + 1;
  std::uint64_t count = wanted;
  if (to < run.last() || frames.size() > maxBytes) frames = takeFrames(frames, count, maxBytes, 1);
  chunk.frames.append(frames);
  chunk.count += count;
  std::uint64_t unstamped = count;
  for (FieldReader steps(run.timeSteps); unstamped > 1 && !steps.atEnd(); --unstamped) {
    addStamp(chunk, 1, run.time);
    run.time = takeTimeStep(steps, run.time);
  }
  addStamp(chunk, unstamped, run.time);
  return count == wanted;
}

}  // namespace

Key markKey(std::string_view key, Stream stream, std::uint64_t last) {
  return markPrefix(key, stream).addNumber(last);
}

std::string nameOf(std::string_view key, Stream stream, std::uint64_t number) {
  return fmt::format("{} {} of actor {}", stream == Stream::Events ? "event" : "ledger record",
                     number, nameOf(key));
}

std::string_view takeFrames(std::string_view& frames, std::uint64_t& count, std::size_t maxBytes,
                            std::uint64_t least) {
  const std::string_view all = frames;
  RecordView record;
  for (std::uint64_t taken = 0; taken < count; ++taken) {
    std::string_view rest = frames;
    if (!takeRecord(rest, record)) corrupt("a run has fewer records than it should");
    if (taken >= least && all.size() - rest.size() > maxBytes) {
      count = taken;
      break;
    }
    frames = rest;
  }
  return all.substr(0, all.size() - frames.size());
}

void dropFirstRecords(Run& run, std::uint64_t count) {
  takeFrames(run.frames, count);
  skipTimes(run, count);
  run.first += count;
  run.count -= count;
}

void ChainWriter::begin(std::uint64_t nextBlock) {
  builder_.start(nextBlock);
  added_ = dead_ = 0;
}

void ChainWriter::changeHead(ActorHead& head, std::string_view key, const HeadChange& change) {
  Run run;
  run.key = key;
  run.change = change;
  appendSome(head, run);
}

void ChainWriter::flush() {
  if (builder_.empty()) return;
  editor_.putWhole(blockKey(builder_.number()), builder_.finish(), true);
  builder_.start(builder_.number() + 1);
}

Run ChainWriter::appendSome(ActorHead& head, Run& rest) {
  Run run = rest;
  const std::size_t room = builder_.room(blockSize_, run.key);
  if (run.frames.size() + run.timeSteps.size() < room) {
    rest.count = 0;
  } else {
    run = firstRecords(rest, room, 0);
    if (run.count == 0) {
      flush();
      run = firstRecords(rest, builder_.room(blockSize_, run.key), 1);
    }
    rest.frames.remove_prefix(run.frames.size());
    skipTimes(rest, run.count);
    rest.count -= run.count;
    // A trim may reach into these very records, so the change waits for the last of them.
    if (rest.count != 0) run.change = {};
  }
  run.position = builder_.nextPosition();
  if (run.count != 0) {
    const StreamHead& stream = head.streams[run.stream];
    run.first = stream.last + 1;
    run.previous = stream.tail;
    run.marked = needsMark(stream, run);
  }
  if (run.marked) {
    std::string body;
    addNumber(body, run.position);
    editor_.put(markKey(run.key, run.stream, run.last()), body);
  }
  builder_.add(run);
  added_ += run.footprint();
  dead_ += head.apply(run);
  return run;
}

bool ChainWriter::needsMark(const StreamHead& stream, const Run& run) const {
  const std::uint64_t cost = stream.unmarked + walkingCost(run);
  const std::uint64_t least = blocksBetweenMarks * blockSize_;
  // The distance varies, so that actors that write in step do not all mark in one commit.
  return cost >= least && cost >= least + hash(run.key) % least;
}

Run ChainReader::uncheckedRunAt(RunPosition position, std::string_view key, Stream stream,
                                std::uint64_t number) {
  try {
    if (blockOf(position) != blockNumber_) {
      const auto block = view_.get(blockKey(blockOf(position)));
      if (!block) corrupt(fmt::format("block {} is missing", blockOf(position)));
      block_ = *block;
      blockNumber_ = blockOf(position);
    }
    Run run = findRun(block_, position);
    if (run.key != key || run.stream != stream || number < run.first ||
        number - run.first >= run.count) {
      corrupt(fmt::format("block {} holds something else in its place", blockNumber_));
    }
    return run;
  } catch (const StoreFailure& failure) {
    if (!isDamage(failure)) throw;
    damagedRecord(key, stream, number, failure.what());
  }
}

Run ChainReader::runAt(RunPosition position, std::string_view key, Stream stream,
                       std::uint64_t number) {
  Run run = uncheckedRunAt(position, key, stream, number);
  checkRun(run, number);
  return run;
}

// Runs are checked only once they are used: a checksum covers the actor, the numbers and the
// position, so it does not matter by what path a run was reached.
void ChainReader::walk(std::string_view key, Stream stream, const StreamHead& head,
                       std::uint64_t from) {
  RunPosition position = head.tail;
  std::uint64_t last = head.last;
  if (last - from > shortWalk) {
    unlessDamaged([&] {
      const auto mark = seekWithin(view_, markPrefix(key, stream), markKey(key, stream, from));
      if (!mark || lastNumberOf(mark->key) > last) return;
      position = FieldReader(bodyOf(*mark)).number();
      last = lastNumberOf(mark->key);
    });
  }
  walked_.clear();
  try {
    while (last >= from) {
      const Run run = uncheckedRunAt(position, key, stream, last);
      if (run.last() != last) damagedRecord(key, stream, last, "its run has other numbers");
      walked_.push_back(run);
      position = run.previous;
      last = run.first - 1;
    }
  } catch (const StoreFailure&) {
    // Blame the run that pointed astray, if it is the damaged one.
    if (!walked_.empty()) checkRun(walked_.back(), walked_.back().last());
    throw;
  }
}

RunPosition ChainReader::locate(std::string_view key, Stream stream, const StreamHead& head,
                                std::uint64_t number) {
  const bool walked = !walked_.empty() && walked_.back().key == key &&
                      walked_.back().stream == stream && walked_.back().first <= number &&
                      number <= walked_.front().last();
  if (!walked) walk(key, stream, head, number);
  while (walked_.back().last() < number) walked_.pop_back();
  return walked_.back().position;
}

Chunk ChainReader::readUnchecked(std::string_view key, const StreamHead& head,
                                 std::uint64_t number) {
  if (number <= head.trimmed || number > head.last) {
    return read(key, Stream::Events, head, number, number, 1);
  }
  walk(key, Stream::Events, head, number);
  Run run = walked_.back();
  dropFirstRecords(run, number - run.first);
  std::uint64_t count = 1;
  return {number, 1, std::string(takeFrames(run.frames, count)), {{1, run.time}}};
}

Chunk ChainReader::read(std::string_view key, Stream stream, const StreamHead& head,
                        std::uint64_t from, std::uint64_t to, std::size_t maxBytes) {
  Chunk chunk;
  chunk.first = from;
  to = std::min(to, head.last);
  if (from > to) return chunk;
  if (from <= head.trimmed) {
    throw StoreFailure(ErrorCode::NotFound,
                       fmt::format("{} is deleted", nameOf(key, stream, from)));
  }
  // Ending at a mark, when the chunk is full enough, saves walking the runs after it twice.
  do {
    walk(key, stream, head, from + chunk.count);
    std::size_t size = chunk.frames.size();
    std::size_t stamps = chunk.stamps.size();
    for (const Run& run : walked_) {
      if (run.first > to) continue;
      size += run.frames.size();
      stamps += run.timeSteps.empty() ? 1 : run.count;
    }
    chunk.stamps.reserve(std::min(stamps, maxBytes / recordHeaderSize));
    chunk.frames.reserve(std::min(size, maxBytes));
    for (const Run& run : std::views::reverse(walked_)) {
      if (!extendChunk(chunk, run, from + chunk.count, to, maxBytes)) return chunk;
      if (run.last() >= to) return chunk;
    }
  } while (chunk.frames.size() < maxBytes / 2);
  return chunk;
}

}  // namespace perdure::detail::blocks
