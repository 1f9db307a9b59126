#include "perdure/admin/detail/actions.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "perdure/admin/detail/access_files.hpp"
#include "perdure/admin/detail/acting.hpp"
#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/choosing.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/core/detail/actor_key.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/runtime/task_group.hpp"

namespace perdure::admin {
namespace {

constexpr std::size_t mostExamples = 20;
constexpr std::size_t longestNote = 1000;
constexpr std::size_t longestReason = 2000;
constexpr std::size_t itemsAtOnce = 64;
constexpr std::size_t mostSelections = 32;
constexpr Duration selectionLife = std::chrono::minutes(10);

Result<void> demand(bool holds, std::string_view rule) {
  return holds ? Result<void>() : fail(ErrorCode::Invalid, std::string(rule));
}

bool fitsName(const std::string& text) { return text.size() <= detail::maxNameSize; }

/// A field that an action would ignore may be meant to narrow it, and so is refused.
Result<void> checkFilter(const Filter& filter) {
  const Subject subject = filter.subject;
  PERDURE_DO(demand(subject != Subject::Schedule && subject != Subject::Store,
                    "schedules and the store are never stuck, so no filter chooses them"));
  PERDURE_DO(demand(!filter.state || subject == Subject::Run, "only runs have a state"));
  PERDURE_DO(demand(!filter.prefix || filter.state || subject == Subject::Actor,
                    "a prefix is for entities, and for the runs in a state"));
  PERDURE_DO(demand(!filter.prefix || !filter.kind.empty(), "a prefix of an id needs a kind"));
  PERDURE_DO(demand(!filter.prefix || filter.state || !filter.until,
                    "entities that are chosen by a prefix have no age"));
  return demand(fitsName(filter.kind) && fitsName(filter.prefix.value_or("")) &&
                    filter.contains.size() <= longestNote,
                "the filter's text is too long");
}

Result<Effect> check(const Action& action) {
  if (!action.verb) return fail(ErrorCode::Invalid, "an action needs a verb");
  const Verb verb = *action.verb;
  PERDURE_DO(demand(action.items.empty() == action.filter.has_value(),
                    "an action needs either items or a filter"));
  if (action.filter) PERDURE_DO(checkFilter(*action.filter));
  const Subject subject = action.filter ? action.filter->subject : action.items[0].subject;
  PERDURE_GET(const Effect effect, effectOf(subject, verb));
  for (const Item& item : action.items) {
    PERDURE_DO(demand(item.subject == subject, "the items of an action have one subject"));
    PERDURE_DO(demand(fitsName(item.kind) && fitsName(item.id) && fitsName(item.part),
                      "an item's kind, id and part have up to 255 bytes each"));
    PERDURE_DO(demand(subject == Subject::Store || !item.id.empty(), "an item needs an id"));
  }
  PERDURE_DO(demand(action.note.size() <= longestNote, "a note has up to 1,000 bytes"));
  PERDURE_DO(demand(fitsName(action.signal) && fitsName(action.newId) && fitsName(action.step),
                    "signal, newId and step have up to 255 bytes each"));
  PERDURE_DO(demand(action.items.size() == 1 || (verb != Verb::Fork && verb != Verb::Backup),
                    "a fork or a backup takes one item"));
  if (action.dryRun) return effect;
  PERDURE_DO(demand(verb != Verb::Signal || !action.signal.empty(), "name the signal to send"));
  PERDURE_DO(demand(verb != Verb::Fork || (!action.newId.empty() && !action.step.empty()),
                    "a fork needs the new run's id, and the step to start from"));
  return effect;
}

std::string requestOf(const Action& action) {
  const Action essence{action.verb, action.items, action.filter};
  return encode(essence);
}

std::string detailOf(const Arguments& arguments) {
  if (arguments.verb == Verb::Signal) return arguments.signal;
  if (arguments.verb != Verb::Fork) return arguments.path;
  return fmt::format("as {}, from step {}", arguments.newId, arguments.step);
}

/// Sorts by time, and has no character that a shell or another file system minds.
std::string backupName(Timestamp time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%Y-%m-%dT%H-%M-%S}.{:06}Z", fmt::gmtime(seconds.time_since_epoch().count()),
                     (time - seconds).count());
}

/// One of several that share `left`.
Task<Result<void>> work(System& system, std::span<const Chosen>& left, const Arguments& arguments,
                        Outcome& outcome) {
  while (!left.empty()) {
    const Chosen& chosen = left.front();
    left = left.subspan(1);
    const Result<void> done = co_await actOn(system, chosen, arguments);
    ++(done ? outcome.done : outcome.failed);
    if (done || outcome.failures.size() == mostExamples) continue;
    outcome.failures.push_back(
        {chosen.item, done.error().code, done.error().message.substr(0, longestReason)});
  }
  co_return {};
}

}  // namespace

Task<Result<Outcome>> Actions::take(Action action, std::string client,
                                    std::optional<std::string> idempotencyKey) {
  if (action.verb == Verb::Backup && action.items.empty() && !action.filter) {
    action.items.push_back({Subject::Store});
  }
  PERDURE_TRY(const Effect effect, check(action));
  PERDURE_TRY(std::vector<Chosen> items, co_await itemsOf(action));
  Outcome outcome{std::string(effect.consequence), effect.destructive, items.size()};
  for (const Chosen& each : std::span(items).first(std::min(items.size(), mostExamples))) {
    outcome.examples.push_back(each.item);
  }
  if (action.dryRun) {
    outcome.selection = keep(action, std::move(items));
    co_return outcome;
  }
  if (items.empty()) co_return outcome;

  Arguments arguments{effect.verb,    action.signal, action.body,
                      idempotencyKey, action.newId,  action.step};
  if (effect.verb == Verb::Backup) arguments.path = backups_ / backupName(wallClock());
  AuditEntry entry{.client = std::move(client),
                   .verb = effect.verb,
                   .items = outcome.examples,
                   .chosen = outcome.chosen,
                   .filter = action.filter,
                   .detail = detailOf(arguments),
                   .note = action.note};
  PERDURE_CHECK(co_await auditLog_.begin(entry));

  std::span<const Chosen> left = items;
  TaskGroup workers;
  for (std::size_t count = std::min(itemsAtOnce, left.size()); count > 0; --count) {
    workers.spawn(work(system_, left, arguments, outcome));
  }
  PERDURE_CHECK(co_await workers.join());
  if (outcome.failed == 0) outcome.path = arguments.path;

  entry.done = outcome.done;
  entry.failed = outcome.failed;
  entry.failures = outcome.failures;
  const Result<void> recorded = co_await auditLog_.end(std::move(entry));
  if (!recorded) {
    system_.log(LogLevel::Warning,
                "the outcome of an action could not be recorded: " + recorded.error().message);
  }
  co_return outcome;
}

Task<Result<std::vector<Chosen>>> Actions::itemsOf(const Action& action) {
  std::erase_if(selections_, [now = wallClock()](const Selection& each) {
    return now - each.made > selectionLife;
  });
  if (action.selection.empty()) co_return co_await choose(system_, action);
  const auto kept = std::ranges::find(selections_, action.selection, &Selection::name);
  if (kept == selections_.end() || kept->request != requestOf(action)) {
    co_return fail(ErrorCode::Invalid,
                   "nothing was done, since that selection has expired, has been used or is of "
                   "another action: look at what it chooses again");
  }
  std::vector<Chosen> items = std::move(kept->items);
  selections_.erase(kept);
  co_return items;
}

std::string Actions::keep(const Action& action, std::vector<Chosen> items) {
  selections_.push_back({drawSecret(), wallClock(), requestOf(action), std::move(items)});
  const auto total = [this] {
    std::size_t sum = 0;
    for (const Selection& each : selections_) sum += each.items.size();
    return sum;
  };
  while (selections_.size() > mostSelections || total() > 2 * maxChosen) selections_.pop_front();
  return selections_.back().name;
}

}  // namespace perdure::admin
