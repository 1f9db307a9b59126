#include "perdure/admin/detail/choosing.hpp"

#include <fmt/format.h>

#include <set>

#include "perdure/admin/detail/actor_views.hpp"
#include "perdure/admin/detail/stuck_work.hpp"
#include "perdure/admin/detail/verbs.hpp"
#include "perdure/admin/detail/workflow_views.hpp"

namespace perdure::admin {
namespace {

using Items = std::vector<Chosen>;
constexpr std::size_t itemsInRead = 1000;

Result<void> add(Items& items, Item item, std::optional<Trouble> trouble = {}) {
  if (items.size() == maxChosen) {
    return fail(ErrorCode::TooLarge,
                fmt::format("an action takes up to {} items: narrow the filter", maxChosen));
  }
  items.push_back({std::move(item), trouble});
  return {};
}

/// False at the end.
template <class T>
bool advance(Window& window, const Page<T>& page) {
  window.after = detail::fromHex(page.next).value_or("");
  return !window.after.empty();
}

/// Whether the verb can do anything for it.
bool suits(System& system, const Stuck& stuck, Verb verb) {
  const Subject subject = stuck.item.subject;
  const std::vector<Verb> verbs = verbsFor(system, stuck);
  if (subject == Subject::Delivery || subject == Subject::Timer || verb == Verb::Skip ||
      (subject == Subject::Run && verb == Verb::Resume)) {
    return std::ranges::count(verbs, verb) != 0;
  }
  return true;
}

Task<Result<Items>> stuckItems(System& system, Filter filter, Verb verb) {
  Items items;
  StuckQuery query{filter.subject, filter.kind, filter.contains, {}, 10 * itemsInRead};
  while (true) {
    const StuckPage page = co_await findAllStuck(system, query);
    if (!page.gaps.empty() && page.items.empty() && !query.after) {
      co_return fail(ErrorCode::Unavailable, "nothing was chosen, but " + page.gaps[0]);
    }
    for (const Stuck& stuck : page.items) {
      if (filter.until && stuck.since > *filter.until) co_return items;
      if (suits(system, stuck, verb)) PERDURE_CHECK(add(items, stuck.item, stuck.trouble));
    }
    if (page.items.size() < query.limit) co_return items;
    query.after = positionOf(page.items.back());
  }
}

Task<Result<Items>> runsInState(System& system, Filter filter, RunState state) {
  Items items;
  const RunQuery query{state, filter.kind, filter.prefix.value_or("")};
  for (Window window{{}, itemsInRead};;) {
    PERDURE_TRY(const auto page, co_await findRuns(system, query, window));
    for (const RunSummary& run : page.items) {
      const bool contains = run.id.find(filter.contains) != std::string::npos ||
                            run.reason.find(filter.contains) != std::string::npos;
      if (!contains || (filter.until && run.since > *filter.until)) continue;
      PERDURE_CHECK(add(items, {Subject::Run, run.kind, run.id}));
    }
    if (!advance(window, page)) co_return items;
  }
}

Task<Result<Items>> entitiesWithPrefix(System& system, Filter filter, std::string prefix) {
  Items items;
  for (Window window{{}, itemsInRead};;) {
    PERDURE_TRY(const auto page, co_await listActors(system, filter.kind, prefix, window));
    for (const ActorRow& row : page.items) {
      if (row.id.find(filter.contains) == std::string::npos) continue;
      PERDURE_CHECK(add(items, {Subject::Actor, row.kind, row.id}));
    }
    if (!advance(window, page)) co_return items;
  }
}

Task<Result<Items>> filtered(System& system, const Filter& filter, Verb verb) {
  if (filter.state) return runsInState(system, filter, *filter.state);
  if (filter.prefix) return entitiesWithPrefix(system, filter, *filter.prefix);
  return stuckItems(system, filter, verb);
}

Task<Result<void>> addDeadLetters(System& system, Item queue, Items& items) {
  for (queue::ListDead which{queue.id, 0, itemsInRead};;) {
    PERDURE_TRY(const auto letters, co_await readDeadLetters(system, queue.kind, which));
    if (letters.empty()) co_return {};
    for (const queue::DeadLetter& letter : letters) {
      queue.part = std::to_string(letter.id);
      PERDURE_CHECK(add(items, queue));
    }
    which.after = letters.back().position;
  }
}

}  // namespace

Task<Result<std::vector<Chosen>>> choose(System& system, const Action& action) {
  Items named;
  for (const Item& item : action.items) named.push_back({item});
  if (action.filter) {
    PERDURE_TRY(named, co_await filtered(system, *action.filter, action.verb.value()));
  }
  Items items;
  for (const auto& [item, trouble] : named) {
    if (item.subject == Subject::DeadLetter && item.part.empty()) {
      PERDURE_CHECK(co_await addDeadLetters(system, item, items));
    } else {
      PERDURE_CHECK(add(items, item, trouble));
    }
  }
  // A signal or a trigger must not happen twice because its item was named twice.
  std::set<Item> seen;
  std::erase_if(items, [&](const Chosen& each) { return !seen.insert(each.item).second; });
  co_return items;
}

}  // namespace perdure::admin
