// The projector's checkpoints, and its status.
#include <fmt/format.h>

#include "perdure/projection/detail/projector.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::projection::detail {
namespace {

/// The limit on the value of an index's entry.
constexpr std::size_t maxListedSize = 1024;

void shorten(std::string& text, std::size_t size) {
  if (text.size() <= size) return;
  while (size > 0 && (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80U) --size;
  text.resize(size);
}

/// The name and the tag are those of its entry and its reader.
std::string listing(Status status) {
  status.name.clear();
  status.tag.clear();
  for (std::size_t size = maxListedSize;; size = size * 3 / 4) {
    for (Build* build : {&status.live, status.rebuild ? &*status.rebuild : nullptr}) {
      if (build == nullptr || !build->problem) continue;
      for (std::string* text :
           {&build->problem->reason, &build->problem->kind, &build->problem->id}) {
        shorten(*text, size);
      }
    }
    if (std::string bytes = encode(status); bytes.size() <= maxListedSize) return bytes;
  }
}

}  // namespace

Build Projector::describe(const Run& run) const {
  Build build;
  build.generation = run.saved.generation;
  build.position = run.follower.position();
  build.skipped = run.saved.skipped;
  build.problem = run.problem;
  if (paused_) {
    build.phase = Phase::Paused;
  } else if (run.problem) {
    build.phase = run.problem->nextTry ? Phase::Retrying : Phase::Stopped;
  }
  return build;
}

Status Projector::status() const {
  Status present{definition_->name, definition_->tag, describe(*live_), std::nullopt,
                 definition_->cannotRebuild.empty()};
  if (rebuild_ != nullptr) present.rebuild = describe(*rebuild_);
  return present;
}

void Projector::changed() {
  unsaved_ = readersBehind_ = true;
  changes_.raise();
}

Result<void> Projector::save() {
  if (!unsaved_) return {};
  for (const RunPtr& run : {live_, rebuild_}) {
    if (run == nullptr) continue;
    Result<Checkpoint> checkpoint = run->follower.checkpoint();
    if (!checkpoint) {
      report(*run, {std::move(checkpoint).error()});
      run->halt.raise();
      if (run == rebuild_) start(live_);
      checkpoint = run->follower.checkpoint();
    }
    if (checkpoint) run->saved.checkpoint = std::move(*checkpoint);
  }
  Saved saved{live_->saved, std::nullopt, lastGeneration_, paused_, definition_->tag};
  if (rebuild_ != nullptr) saved.rebuild = rebuild_->saved;
  // As a purge it may use the reserve of a full store, whose deletions may be waiting for it.
  const Write write =
      persistAsync(purge(), saved, indexAs(projectionIndex, definition_->name, listing(status())));
  Result<void> started = write.started();
  unsaved_ = !started;
  return started;
}

Task<Result<void>> Projector::saveWithReaders() {
  readersBehind_ = false;
  PERDURE_CHECK(save());
  const Offset live = live_->saved.checkpoint.offset;
  std::optional<Offset> rebuild;
  if (rebuild_ != nullptr) rebuild = rebuild_->saved.checkpoint.offset;
  co_await flush();
  PERDURE_CHECK(co_await readerOf(false).save(live));
  if (rebuild) {
    hasRebuildReader_ = true;
    co_return co_await readerOf(true).save(*rebuild);
  }
  if (!hasRebuildReader_ || rebuild_ != nullptr) co_return {};
  hasRebuildReader_ = false;
  const Result<void> dropped = co_await readerOf(true).drop();
  if (!dropped) hasRebuildReader_ = true;
  co_return dropped;
}

Task<Result<void>> Projector::keep() {
  for (;;) {
    if (!readersBehind_) {
      if (!co_await changes_.next()) co_return {};
    }
    if (const Result<void> saved = co_await saveWithReaders(); !saved) {
      // An offset that a restore has spoilt stops the build, which reports it.
      readersBehind_ = readersBehind_ || !isLasting(saved.error());
      system().log(LogLevel::Debug, fmt::format("projection {} cannot store its progress: {}",
                                                definition_->name, saved.error().message));
    }
    co_await sleep(definition_->options.checkpointEvery);
  }
}

Task<void> Projector::onStop() {
  if (live_ == nullptr || !readersBehind_) co_return;
  [[maybe_unused]] const Result<void> repeatedIfLost = co_await saveWithReaders();
}

}  // namespace perdure::projection::detail
