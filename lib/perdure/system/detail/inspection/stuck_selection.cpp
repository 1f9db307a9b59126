#include "perdure/system/detail/inspection/stuck_selection.hpp"

#include <algorithm>
#include <string>
#include <tuple>

namespace perdure::detail::inspection {
namespace {

/// It keeps a page within what one message between nodes may hold.
constexpr std::size_t longestListedReason = 2000;

std::string partOf(const Candidate& candidate) {
  return candidate.subject == Subject::Delivery ? toString(publicId(candidate.delivery))
                                                : std::string(candidate.key);
}

std::strong_ordering compare(const Candidate& candidate, Timestamp since, const Item& item) {
  if (candidate.since != since) return candidate.since <=> since;
  if (candidate.subject != item.subject) return candidate.subject <=> item.subject;
  if (const int order = candidate.actor.kind().compare(item.kind); order != 0) return order <=> 0;
  if (const int order = candidate.actor.name().compare(item.id); order != 0) return order <=> 0;
  return partOf(candidate) <=> item.part;
}

bool isEarlier(const Stuck& left, const Stuck& right) {
  return std::tie(left.since, left.item) < std::tie(right.since, right.item);
}

void shorten(std::string& reason) {
  if (reason.size() <= longestListedReason) return;
  std::size_t end = longestListedReason;
  while (end != 0 && (static_cast<unsigned char>(reason[end]) & 0xC0U) == 0x80U) --end;
  reason.resize(end);
  reason += "...";
}

}  // namespace

void StuckSelection::count(const Candidate& candidate) {
  auto known = std::ranges::find(page_.counts, candidate.subject, &StuckCount::subject);
  if (known == page_.counts.end()) {
    known = page_.counts.insert(known, {candidate.subject, 0, false, candidate.since});
  }
  ++known->count;
  known->oldest = std::min(known->oldest, candidate.since);
}

bool StuckSelection::mayBeOnPage(const Candidate& candidate) const {
  if (query_.limit == 0 || query_.subject.value_or(candidate.subject) != candidate.subject)
    return false;
  if (!query_.kind.empty() && candidate.actor.kind() != query_.kind) return false;
  if (query_.after && std::is_lteq(compare(candidate, query_.after->since, query_.after->item))) {
    return false;
  }
  if (page_.items.size() < query_.limit) return true;
  const Stuck& latest = page_.items.front();
  return std::is_lt(compare(candidate, latest.since, latest.item));
}

Stuck StuckSelection::stuckAt(const Candidate& candidate) {
  return {.item = {candidate.subject, std::string(candidate.actor.kind()),
                   std::string(candidate.actor.name()), partOf(candidate)},
          .since = candidate.since};
}

void StuckSelection::add(Stuck stuck) {
  shorten(stuck.reason);
  if (!query_.selects(stuck)) return;
  std::vector<Stuck>& heap = page_.items;
  if (heap.size() == query_.limit) {
    std::ranges::pop_heap(heap, isEarlier);
    heap.pop_back();
  }
  heap.push_back(std::move(stuck));
  std::ranges::push_heap(heap, isEarlier);
}

StuckPage StuckSelection::takePage() {
  std::ranges::sort_heap(page_.items, isEarlier);
  return std::move(page_);
}

}  // namespace perdure::detail::inspection
