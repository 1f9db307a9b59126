#include "perdure/admin/detail/stuck_work.hpp"

#include <fmt/format.h>

#include "perdure/admin/detail/actor_views.hpp"
#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/admin/detail/unhosted_work.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/runtime/timeout.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/system/detail/inspection/inspection.hpp"
#include "perdure/workflow/run_ref.hpp"

namespace perdure::admin {
namespace {

constexpr std::size_t runsInRead = 1000;
/// A step that fails and soon succeeds is ordinary, and must not look like trouble.
constexpr auto ordinaryRetrying = std::chrono::seconds(10);

bool isWanted(const StuckQuery& query, const Stuck& stuck) {
  return query.selects(stuck) && (!query.after || positionOf(stuck) > *query.after);
}

/// Of all that is stuck of one subject.
StuckPage pageFrom(std::vector<Stuck> all, const StuckQuery& query) {
  StuckPage found;
  for (Stuck& each : all) {
    if (found.counts.empty()) found.counts.push_back({each.item.subject, 0, false, each.since});
    found.counts[0].count += each.item.subject == Subject::DeadLetter ? each.count : 1;
    found.counts[0].oldest = std::min(found.counts[0].oldest, each.since);
    if (isWanted(query, each)) found.items.push_back(std::move(each));
  }
  return found;
}

Stuck stuckOf(const StuckRun& run) {
  return {.item = {Subject::Run, run.kind, run.id},
          .trouble = run.paused ? Trouble::Paused : Trouble::Retrying,
          .since = run.since,
          .reason = run.reason,
          .attempts = run.attempts,
          .nextTry = run.nextTry,
          .what = run.step};
}

bool isPastOrdinary(const StuckRun& run) {
  return run.paused ||
         std::max(wallClock(), run.nextTry.value_or(run.since)) - run.since >= ordinaryRetrying;
}

Task<Result<StuckPage>> stuckRuns(System& system, StuckQuery query) {
  StuckPage found;
  std::optional<StuckRun> after;
  PERDURE_TRY(auto runs, co_await listStuckRuns(system, after, runsInRead));
  const auto oldest = std::ranges::find_if(runs, isPastOrdinary);
  if (oldest != runs.end()) {
    const auto count = static_cast<std::uint64_t>(std::ranges::count_if(runs, isPastOrdinary));
    found.counts.push_back({Subject::Run, count, runs.size() == runsInRead, oldest->since});
  }
  if (query.subject.value_or(Subject::Run) != Subject::Run) co_return found;
  if (query.after) {
    after.emplace().since = query.after->since;
    if (query.after->item.subject == Subject::Run) {
      after->kind = query.after->item.kind;
      after->id = query.after->item.id;
    }
    PERDURE_TRY(runs, co_await listStuckRuns(system, after, runsInRead));
  }
  while (true) {
    for (const StuckRun& run : runs) {
      if (!isPastOrdinary(run)) continue;
      if (Stuck stuck = stuckOf(run); isWanted(query, stuck))
        found.items.push_back(std::move(stuck));
    }
    if (runs.size() < runsInRead || found.items.size() >= query.limit) co_return found;
    after = runs.back();
    PERDURE_TRY(runs, co_await listStuckRuns(system, after, runsInRead));
  }
}

std::optional<Stuck> troubleOf(const std::string& name, const projection::Build& build) {
  if (!build.problem || build.phase == projection::Phase::Paused) return std::nullopt;
  const projection::Problem& problem = *build.problem;
  Stuck stuck{
      .item = {Subject::Projection, {}, name},
      .trouble = build.phase == projection::Phase::Stopped ? Trouble::Stopped : Trouble::Retrying,
      .since = problem.since,
      .reason = problem.reason,
      .attempts = problem.attempts,
      .nextTry = problem.nextTry,
      .count = build.lag};
  if (problem.position != 0) stuck.item.part = std::to_string(problem.position);
  if (!problem.id.empty()) {
    stuck.what = fmt::format("event {} of {}{}{}", problem.number, problem.kind,
                             problem.kind.empty() ? "" : "/", problem.id);
  }
  return stuck;
}

Task<Result<StuckPage>> stuckProjections(System& system, StuckQuery query) {
  PERDURE_TRY(const auto projections, co_await listProjections(system));
  std::vector<Stuck> all;
  for (const projection::Status& each : projections) {
    std::optional<Stuck> stuck = troubleOf(each.name, each.live);
    if (!stuck && each.rebuild) stuck = troubleOf(each.name, *each.rebuild);
    if (stuck) all.push_back(std::move(*stuck));
  }
  co_return pageFrom(std::move(all), query);
}

Task<Result<StuckPage>> deadQueues(System& system, StuckQuery query) {
  PERDURE_TRY(const auto brokers, co_await listBrokers(system));
  std::vector<Stuck> all;
  std::vector<std::string> gaps;
  for (const BrokerView& broker : brokers) {
    if (!broker.problem.empty()) {
      gaps.push_back(fmt::format("the broker {} does not answer: {}", broker.name, broker.problem));
    }
    for (const queue::QueueStats& each : broker.stats.queues) {
      if (each.dead == 0) continue;
      const queue::ListDead first{each.name, 0, 1};
      PERDURE_TRY(const auto letters, co_await readDeadLetters(system, broker.name, first));
      if (letters.empty()) continue;
      all.push_back({.item = {Subject::DeadLetter, broker.name, each.name},
                     .trouble = Trouble::Dead,
                     .since = letters[0].sentAt,
                     .reason = "its receivers gave up, or used up its attempts",
                     .attempts = letters[0].attempts,
                     .count = each.dead});
    }
  }
  StuckPage found = pageFrom(std::move(all), query);
  found.gaps = std::move(gaps);
  co_return found;
}

Task<Result<StuckPage>> unhostedActors(System& system, StuckQuery query) {
  PERDURE_TRY(std::vector<Stuck> all, co_await findUnhostedWork(system));
  co_return pageFrom(std::move(all), query);
}

Task<StuckPage> orGap(std::string_view what, Task<Result<StuckPage>> finding) {
  Result<StuckPage> found = co_await timeout(4 * patience, std::move(finding));
  if (found) co_return std::move(*found);
  StuckPage gap;
  gap.gaps.push_back(fmt::format("{} could not be listed: {}", what, found.error().message));
  co_return gap;
}

}  // namespace

Task<StuckPage> findAllStuck(System& system, StuckQuery query) {
  std::vector<Task<StuckPage>> sources;
  sources.push_back(orGap("deliveries, timers and actors", stored::isAtRest(system)
                                                               ? stored::findStuck(system, query)
                                                               : findStuck(system, query)));
  if (hasJournal(system)) {
    sources.push_back(orGap("runs", stuckRuns(system, query)));
    sources.push_back(orGap("projections", stuckProjections(system, query)));
    sources.push_back(orGap("dead letters", deadQueues(system, query)));
    if (!stored::isAtRest(system)) {
      sources.push_back(orGap("the actors that are not hosted", unhostedActors(system, query)));
    }
  }
  std::vector<StuckPage> pages = co_await whenAll(std::move(sources));
  StuckPage all;
  for (StuckPage& each : pages) all.merge(std::move(each), query.limit);
  co_return all;
}

Task<Result<StuckList>> listStuck(System& system, StuckQuery query, std::string after) {
  if (!after.empty()) {
    const Result<StuckPosition> position = decode<StuckPosition>(after);
    if (!position) co_return fail(ErrorCode::Invalid, "`after` is no `next` of this list");
    query.after = *position;
  }
  const std::size_t limit = query.limit++;
  StuckPage found = co_await findAllStuck(system, query);
  Page<Stuck> page = pageOf(std::move(found.items), limit,
                            [](const Stuck& stuck) { return encode(positionOf(stuck)); });
  StuckList list{{}, std::move(page.next), std::move(found.counts), std::move(found.gaps)};
  for (const Stuck& stuck : page.items) list.items.push_back({stuck, verbsFor(system, stuck)});
  co_return list;
}

}  // namespace perdure::admin
