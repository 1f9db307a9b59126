// Finds an actor's records in the blocks that all actors share.
//
// An index entry for each write would dirty a page of the tree for every actor in a commit. So a
// stream is a chain of runs, each pointing to the one before, and the head points to the last. A
// chain leads backwards, while reads go forwards, so a long one has marks: a sparse index by record
// number. A read starts at the first mark at or after the record that it wants, or else at the
// head, walks back to that record, and returns the runs in reverse.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/journal/embedded/blocks/heads.hpp"

namespace perdure::detail::blocks {

/// `last` is the number of the marked run's last record.
Key markKey(std::string_view key, Stream stream, std::uint64_t last);

/// Such as "event 7 of actor account/ada".
std::string nameOf(std::string_view key, Stream stream, std::uint64_t number);

/// Takes up to `count` records off `frames`: as many as fit in `maxBytes`, and at least `least`.
/// Leaves in `count` how many it took.
std::string_view takeFrames(std::string_view& frames, std::uint64_t& count,
                            std::size_t maxBytes = std::string_view::npos, std::uint64_t least = 0);

/// Takes the first `count` records off `run`, which has at least as many.
void dropFirstRecords(Run& run, std::uint64_t count);

/// Adds runs after the last block.
class ChainWriter {
 public:
  ChainWriter(Editor& editor, std::size_t blockSize) : editor_(editor), blockSize_(blockSize) {}

  void begin(std::uint64_t nextBlock);

  /// Adds the records of `whole`, of which it reads the key, stream, count, times, change and
  /// frames, and applies them to `head`. `added` sees each of the runs that they are split into.
  template <class F>
  void append(ActorHead& head, const Run& whole, F added) {
    Run rest = whole;
    do {
      added(appendSome(head, rest));
    } while (rest.count != 0);
  }
  /// Adds a run without records, which only changes `head`.
  void changeHead(ActorHead& head, std::string_view key, const HeadChange& change);

  /// Puts the block that is being filled.
  void flush();
  /// After `flush`.
  std::uint64_t nextBlock() const { return builder_.number(); }
  /// These two count from `begin`.
  std::uint64_t addedBytes() const { return added_; }
  std::uint64_t deadBytes() const { return dead_; }

 private:
  Run appendSome(ActorHead& head, Run& rest);
  bool needsMark(const StreamHead& stream, const Run& run) const;

  Editor& editor_;
  std::size_t blockSize_;
  BlockBuilder builder_;
  std::uint64_t added_ = 0;
  std::uint64_t dead_ = 0;
};

/// Follows chains within one transaction. Its errors name the actor and the record.
class ChainReader {
 public:
  explicit ChainReader(ReadTransaction& view) : view_(view) {}

  /// As Journal::read.
  Chunk read(std::string_view key, Stream stream, const StreamHead& head, std::uint64_t from,
             std::uint64_t to, std::size_t maxBytes);
  /// As Journal::readUnchecked.
  Chunk readUnchecked(std::string_view key, const StreamHead& head, std::uint64_t number);
  /// Where record `number` is, which exists and is not deleted.
  RunPosition locate(std::string_view key, Stream stream, const StreamHead& head,
                     std::uint64_t number);
  /// The run at `position`, checked, which must hold record `number`.
  Run runAt(RunPosition position, std::string_view key, Stream stream, std::uint64_t number);

 private:
  Run uncheckedRunAt(RunPosition position, std::string_view key, Stream stream,
                     std::uint64_t number);
  void walk(std::string_view key, Stream stream, const StreamHead& head, std::uint64_t from);

  ReadTransaction& view_;
  std::uint64_t blockNumber_ = 0;
  std::string_view block_;
  /// What `walk` found, the newest first.
  std::vector<Run> walked_;
};

}  // namespace perdure::detail::blocks
