// The lists of kinds and of actors.
#include <fmt/format.h>

#include <algorithm>

#include "perdure/admin/detail/paging.hpp"
#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/projection/detail/projector.hpp"
#include "perdure/queue/detail/stored_broker.hpp"
#include "perdure/runtime/sleep.hpp"
#include "perdure/runtime/when.hpp"
#include "perdure/schedule/detail/schedule_actor.hpp"
#include "perdure/workflow/detail/history.hpp"
#include "perdure/workflow/run_ref.hpp"

namespace perdure::admin::stored {
namespace {

constexpr std::size_t mostSpawnedListed = 1000;
/// More reads at once would hold up the recoveries that share the journal's readers.
constexpr std::size_t rowsAtOnce = 32;
/// A longer ledger is not replayed for a list. It is trimmed to a small multiple of what it holds.
constexpr std::uint64_t mostRecordsPerRow = 4096;

template <class Row>
Task<Result<void>> completeEach(std::vector<Row>& rows, System& system,
                                Task<Result<void>> (*complete)(System&, Journal&, Row&)) {
  PERDURE_TRY(const auto journal, journalOf(system));
  for (std::size_t next = 0; next < rows.size();) {
    co_await yield();
    std::vector<Task<Result<void>>> reads;
    while (next < rows.size() && reads.size() < rowsAtOnce) {
      reads.push_back(complete(system, *journal, rows[next++]));
    }
    auto reading = whenAll(std::move(reads));
    const std::vector<Result<void>> outcomes = co_await reading;
    for (const Result<void>& outcome : outcomes) {
      if (!outcome && !isDamage(outcome.error())) co_return outcome;
    }
  }
  co_return {};
}

/// Empty if it has no event.
Task<Result<std::string>> typeOfLastEvent(Journal& journal, std::string_view spawned) {
  const std::string key = detail::ActorKey::make({}, spawned);
  auto finding = journal.head(key);
  PERDURE_TRY(const Head head, co_await finding);
  const std::uint64_t last = head.last.events;
  if (last == head.trimmed.events) co_return std::string();
  auto reading = journal.read(key, detail::Stream::Events, last, last, 1);
  const Result<detail::Chunk> chunk = co_await reading;
  if (!chunk && chunk.error().code != ErrorCode::NotFound) co_return fail(chunk.error());
  detail::RecordView event;
  std::string_view frames = chunk ? std::string_view(chunk->frames) : std::string_view();
  if (!takeRecord(frames, event)) co_return std::string();
  PERDURE_TRY(const detail::Schema* type, co_await journal.schema(event.type));
  co_return std::string(type->name());
}

Task<Result<bool>> hasListedRuns(System& system, const std::string& kind) {
  const std::optional<RunSummary> start = RunSummary{kind, {}, {}, {}, {}};
  for (const RunState state : {RunState::Completed, RunState::Waiting, RunState::Running,
                               RunState::Paused, RunState::Failed, RunState::Cancelled}) {
    PERDURE_TRY(const std::vector<RunSummary> runs, co_await listRuns(system, state, start, 1));
    if (!runs.empty() && runs.front().kind == kind) co_return true;
  }
  co_return false;
}

Task<Result<void>> findStateType(System& system, Journal& journal, KindView& kind) {
  if (kind.spawned && kind.name.starts_with(projection::detail::actorNameOf({}))) {
    kind.stateType = detail::storedName<projection::detail::Saved>();
  } else if (kind.spawned) {
    PERDURE_TRY(const std::string type, co_await typeOfLastEvent(journal, kind.name));
    if (queue::detail::isBrokerEvent(type)) kind.stateType = queue::detail::brokerStateName();
  } else if (kind.name == detail::scheduling::kindName) {
    kind.stateType = detail::storedName<detail::scheduling::ScheduleState>();
  } else {
    PERDURE_TRY(const bool workflow, co_await hasListedRuns(system, kind.name));
    if (workflow) kind.stateType = detail::workflow::historyName;
  }
  co_return {};
}

Task<Result<void>> readRow(System&, Journal& journal, ActorRow& row) {
  const std::string key = detail::ActorKey::make(row.kind, row.id);
  auto finding = journal.head(key);
  PERDURE_TRY(const Head head, co_await finding);
  row.lastEvent = head.last.events;
  row.deletedUpTo = head.trimmed.events;
  row.pending = head.wake != detail::never;
  if (!row.pending) co_return {};
  // An actor is also woken to release receipts, and to drop idempotency keys.
  const std::function<void(detail::Ledger&)> look = [&row](detail::Ledger& ledger) {
    row.pending = ledger.outbox.size() != 0 || !ledger.timers.all().empty();
  };
  auto looking = lookAtLedger(journal, key, head, look, mostRecordsPerRow);
  const Result<void> looked = co_await looking;
  // One whose ledger is long, damaged or changing fast still counts as pending.
  if (looked || looked.error().code != ErrorCode::Stopped) co_return {};
  co_return looked;
}

}  // namespace

Task<Result<std::vector<KindView>>> kinds(System& system) {
  PERDURE_TRY(const auto journal, journalOf(system));
  PERDURE_TRY(const std::vector<std::string> names, co_await journal->kinds());
  std::vector<KindView> views;
  for (const std::string& name : names) {
    if (!name.empty()) views.push_back({.name = name, .hosted = false});
  }
  if (views.size() != names.size()) {
    auto listing = journal->names({}, {}, mostSpawnedListed);
    PERDURE_TRY(const std::vector<std::string> spawned, co_await listing);
    for (const std::string& name : spawned) {
      views.push_back({.name = name, .spawned = true, .hosted = false});
    }
  }
  PERDURE_CHECK(co_await completeEach(views, system, findStateType));
  co_return views;
}

Task<Result<std::vector<ActorRow>>> actors(System& system, std::string kind, std::string prefix,
                                           std::string after, std::size_t limit) {
  PERDURE_TRY(const auto journal, journalOf(system));
  if (kind.size() > detail::maxKindSize) {
    co_return fail(ErrorCode::Invalid,
                   fmt::format("a kind has at most {} bytes", detail::maxKindSize));
  }
  std::vector<ActorRow> rows;
  if (prefix.size() > detail::maxNameSize) co_return rows;
  auto listing = journal->names(kind, std::max(after, nameBefore(prefix)), limit);
  PERDURE_TRY(const std::vector<std::string> ids, co_await listing);
  for (const std::string& id : ids) {
    if (id.starts_with(prefix)) rows.push_back({.kind = kind, .id = id});
  }
  PERDURE_CHECK(co_await completeEach(rows, system, readRow));
  co_return rows;
}

}  // namespace perdure::admin::stored
