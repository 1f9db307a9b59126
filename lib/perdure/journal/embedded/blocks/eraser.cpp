#include "perdure/journal/embedded/blocks/eraser.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/logger.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/detail/run_on.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::detail::blocks {
namespace {

/// Nothing tells of the end of a reader in another process, so the eraser looks this often.
constexpr Duration erasurePause = std::chrono::milliseconds(10);
constexpr unsigned pausesBeforeWarning = 500;

}  // namespace

template <class F>
auto Eraser::runStep(Workers& workers, F step) const {
  return runOn(workers, [store = host_.store.get(), step = std::move(step)] {
    return attempt(store->name(), [&] { return step(*store); });
  });
}

Task<Result<void>> Eraser::commit(std::shared_ptr<ExactSweep> sweep) const {
  return host_.commit({std::move(sweep)});
}

Task<Result<void>> Eraser::erase() {
  const std::uint64_t tooEarly = lastBegun_;
  while (passing_.exchange(true)) co_await sleep(erasurePause);
  const std::unique_ptr<Eraser, EndPass> turn(this);
  if (lastSucceeded_ > tooEarly) {
    probe<"journal: one erasure served several calls">();
    co_return {};
  }
  const std::uint64_t number = ++lastBegun_;
  PERDURE_CHECK(co_await pass());
  lastSucceeded_ = number;
  co_return {};
}

Task<Result<void>> Eraser::pass() {
  auto checking = runStep(host_.readers, [](KeyValueStore& store) { store.checkStructure(); });
  PERDURE_CHECK(co_await checking);
  // The last deletion must not share its commit with the first slice.
  PERDURE_CHECK(co_await commit(nullptr));
  const auto sweep = std::make_shared<ExactSweep>();
  while (!sweep->done()) {
    co_await yield();
    PERDURE_CHECK(co_await commit(sweep));
  }
  auto searching = runStep(host_.readers, [](KeyValueStore& store) {
    SweepCursor found;
    found.notingDamage([&] { checkNoPiecesAreStray(*store.beginRead()); });
    return found.damage;
  });
  PERDURE_TRY(const std::optional<std::string> stray, co_await searching);
  // Damage is no reason to keep what can be erased.
  PERDURE_CHECK(co_await host_.wipeLog());
  PERDURE_CHECK(co_await scrub());
  const std::optional<std::string>& damage = sweep->damage() ? sweep->damage() : stray;
  if (!damage) co_return {};
  co_return fail(ErrorCode::Corrupt,
                 fmt::format("journal {}: damage may have kept deleted data from being erased: {}; "
                             "replace the store with a copy from `perdure journal salvage`",
                             host_.store->name(), *damage));
}

Task<Result<void>> Eraser::scrub() {
  auto making = runStep(host_.writer, [](KeyValueStore& store) {
    return std::shared_ptr<Scrubber>(store.makeScrubber());
  });
  PERDURE_TRY(const std::shared_ptr<Scrubber> scrubber, co_await making);
  for (unsigned pauses = 0; scrubber != nullptr;) {
    co_await yield();
    auto stepping = runStep(host_.writer, [scrubber](KeyValueStore&) { return scrubber->step(); });
    PERDURE_TRY(const Scrubber::Need need, co_await stepping);
    if (need == Scrubber::Need::Nothing) break;
    if (need == Scrubber::Need::Commit) PERDURE_CHECK(co_await commit(nullptr));
    if (need != Scrubber::Need::ReadersToEnd) continue;
    probe<"journal: an erasure waited for a reader">();
    if (++pauses == pausesBeforeWarning) {
      host_.logger.warning(fmt::format(
          "journal {}: erasing waits for a reader that began before it, such as a backup",
          host_.store->name()));
    }
    co_await sleep(erasurePause);
  }
  // This fails if the journal has stopped meanwhile, and so cannot vouch for its files.
  co_return co_await commit(nullptr);
}

}  // namespace perdure::detail::blocks
