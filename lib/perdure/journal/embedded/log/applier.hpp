// Puts a window into the blocks, with each actor's records side by side.
//
// In the order of the log, the events of many actors alternate, and replaying one actor would find
// and check a run for each event. So all the writes of one actor in a window become one run for
// each stream. Positions in a tag are still given in the order of the log: that is the order in
// which the events were acknowledged, and it makes every process that applies the same frames, in
// whatever windows, give the same positions.
//
// A disk serves requests in turn, so one commit of a whole window would keep the log's next frame
// waiting for tens of milliseconds. A window therefore goes in slices, some actors at a time. Those
// with tags all go in the last. No slice records its progress: an actor's head says which of its
// writes the store has, so applying a window again, after a crash or a failure, skips those.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "perdure/journal/embedded/blocks/commit_builder.hpp"
#include "perdure/journal/embedded/log/window.hpp"

namespace perdure::detail::wal {

/// It keeps its buffers from one window to the next.
class Applier {
 public:
  static constexpr std::uint64_t noLimit = ~std::uint64_t{0};

  /// Adds about `budget` more bytes of `window`, in which nothing is tentative, to the open commit
  /// of `builder`. Unless that completes it, and gives true, the next call is for the same window.
  bool stage(const Window& window, blocks::CommitBuilder& builder, std::uint64_t budget = noLimit);
  /// The next call begins its window anew.
  void restart() { next_ = 0; }

 private:
  /// Gathers the records of one stream of one actor.
  class Merger {
   public:
    void begin(std::string_view key, Stream stream, std::uint64_t first);
    void add(const LoggedWrite& write);
    blocks::Run finish();

   private:
    blocks::Run run_;
    Timestamp lastTime_;
    std::string frames_;
    std::string timeSteps_;
  };

  void groupByActor(const Window& window);
  void stageActor(const Window& window, std::size_t index, blocks::CommitBuilder& builder);
  void stageTagged(const Window& window, blocks::CommitBuilder& builder);

  /// The index of the next actor.
  std::size_t next_ = 0;
  /// The offsets of the writes, by actor. Those of actor `i` end at `ends_[i]`.
  std::vector<std::uint32_t> offsets_;
  std::vector<std::uint32_t> ends_;
  PerStream<Merger> mergers_;
  std::string operations_;
  /// The runs of events of the actors with tags. Those of actor `i` end at `placedEnds_[i]`.
  std::vector<blocks::PlacedRun> placed_;
  std::vector<std::size_t> placedEnds_;
};

}  // namespace perdure::detail::wal
