#include "perdure/system/detail/inspection/views.hpp"

#include <algorithm>
#include <iterator>

namespace perdure::detail::inspection {

AnyValue shown(const Schema& type, std::string_view bytes, std::size_t limit) {
  if (bytes.size() <= limit) return {type, std::string(bytes)};
  const Omitted omitted{std::string(type.name()), bytes.size(), "it is too large to show"};
  return AnyValue::of(omitted);
}

bool StuckQuery::selects(const Stuck& stuck) const {
  if (subject && stuck.item.subject != *subject) return false;
  if (!kind.empty() && stuck.item.kind != kind) return false;
  const auto has = [this](const std::string& text) {
    return text.find(contains) != std::string::npos;
  };
  const std::optional<Place>& to = stuck.destination;
  return has(stuck.item.id) || has(stuck.item.part) || has(stuck.what) || has(stuck.reason) ||
         (to && (has(to->peer) || has(to->kind) || has(to->id)));
}

void StuckPage::merge(StuckPage other, std::size_t limit) {
  std::ranges::move(other.items, std::back_inserter(items));
  std::ranges::sort(items, [](const Stuck& left, const Stuck& right) {
    return std::tie(left.since, left.item) < std::tie(right.since, right.item);
  });
  items.resize(std::min(items.size(), limit));

  for (const StuckCount& added : other.counts) {
    const auto known = std::ranges::find(counts, added.subject, &StuckCount::subject);
    if (known == counts.end()) {
      counts.push_back(added);
      continue;
    }
    known->count += added.count;
    known->more = known->more || added.more;
    known->oldest = std::min(known->oldest, added.oldest);
  }
  std::ranges::sort(counts, {}, &StuckCount::subject);

  for (std::string& gap : other.gaps) {
    if (std::ranges::count(gaps, gap) == 0) gaps.push_back(std::move(gap));
  }
}

}  // namespace perdure::detail::inspection
