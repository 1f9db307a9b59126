// The actor of one projection. It is spawned, so a cluster runs one of it.
//
// Each build has a *runner*, a background task that steps its Follower. The *keeper* is another,
// which stores a checkpoint now and then, and afterwards moves the registered readers up to it.
// Nothing is stored for each batch, since a sink either keeps its own offset or can be taken back
// to its checkpoint. An answer that shows progress is preceded by a checkpoint, and so waits in the
// output gate until no crash can take that progress back.
//
// A command first halts the runners, so it never meets a sink in the middle of a batch. No error
// of a handler or a sink fails the actor, since it would then be given up, and take no commands.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "perdure/projection/detail/follower.hpp"
#include "perdure/projection/detail/protocol.hpp"
#include "perdure/projection/detail/signal.hpp"

namespace perdure::projection::detail {

/// Each projection is listed here under its name, with its encoded Status.
inline constexpr std::string_view projectionIndex = "perdure.projections";
std::string actorNameOf(std::string_view projection);
std::string readerNameOf(std::string_view projection, bool rebuild);

struct SavedBuild {
  std::uint64_t generation = 0;
  std::uint32_t version = 0;
  std::uint64_t skipped = 0;
  Checkpoint checkpoint;
  PERDURE_RECORD("perdure.projection.savedBuild", generation, version, skipped, checkpoint);
};

/// The actor's only event. Each purges the one before.
struct Saved {
  std::optional<SavedBuild> live;
  std::optional<SavedBuild> rebuild;
  std::uint64_t lastGeneration = 0;
  bool paused = false;
  std::string tag;
  PERDURE_RECORD("perdure.projection.saved", live, rebuild, lastGeneration, paused, tag);
};

/// Invalid if what is stored under the projection's name is from another tag.
Result<void> checkTag(const Definition& definition, const Saved& saved);

struct LastSaved {
  using Events = perdure::Events<Saved>;
  void apply(const Saved& event) { saved = event; }
  Saved saved;
};

class Projector : public PersistentActor<LastSaved, Protocol> {
 public:
  explicit Projector(std::shared_ptr<const Definition> definition)
      : definition_(std::move(definition)) {}

  Task<Result<void>> onStart() override;
  Task<void> onStop() override;

  Task<Result<void>> handle(Control control);
  Task<Result<Status>> handle(GetStatus);
  Task<void> handle(AwaitEnd, Responder<void> responder);
  Task<Result<AnyValue>> handle(GetState);

 private:
  struct Run {
    Run(System& system, const Definition& definition, const SavedBuild& from)
        : follower(system, definition, from.generation, from.checkpoint), saved(from) {}

    Follower follower;
    SavedBuild saved;
    std::optional<Problem> problem;
    bool registered = false;
    bool running = false;
    /// Its runner is to end.
    bool halting = false;
    Signal halt;
    Signal ended;
  };
  using RunPtr = std::shared_ptr<Run>;

  RunPtr newRun();
  void start(const RunPtr& run);
  static Task<void> halt(RunPtr run);
  Task<Result<void>> runner(RunPtr run);
  Task<void> follow(RunPtr run);
  /// A step of the rebuild, which takes the place of the live build once it has caught up.
  Task<Follower::Step> stepRebuild(RunPtr run, std::optional<std::uint64_t>& end);
  /// Gives the pause before the next attempt, or nothing if the build has stopped.
  std::optional<Duration> report(Run& run, Follower::Failure failure);

  static bool isHeldUp(const RunPtr& run, std::uint64_t position);
  Result<void> check(const Control& control) const;
  Task<Result<void>> carryOut(Control control);
  Task<Result<void>> awaitEnd(const Responder<void>& responder);
  Task<Result<void>> answerAtEnd(Responder<void> responder);

  void changed();
  /// Starts the write of a checkpoint, if anything has changed.
  Result<void> save();
  Task<Result<void>> keep();
  Task<Result<void>> saveWithReaders();

  Status status() const;
  Build describe(const Run& run) const;
  RegisteredReader readerOf(bool rebuild) const;
  Task<Result<std::uint64_t>> endOfTag() const;

  const std::shared_ptr<const Definition> definition_;
  RunPtr live_;
  RunPtr rebuild_;
  std::uint64_t lastGeneration_ = 0;
  bool paused_ = false;
  /// What has changed since the last checkpoint, and since the readers were moved.
  bool unsaved_ = false;
  bool readersBehind_ = false;
  /// Whether the rebuild's reader may be registered.
  bool hasRebuildReader_ = true;
  Signal changes_;
};

}  // namespace perdure::projection::detail
