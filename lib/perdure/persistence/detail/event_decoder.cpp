#include "perdure/persistence/detail/event_decoder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/detail/kind.hpp"
#include "perdure/actor/detail/router.hpp"
#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {
namespace {

Error notListed(std::string_view name) {
  return {ErrorCode::Invalid, fmt::format("the query lists neither {} nor OtherEvent", name)};
}

}  // namespace

void EventDecoder::addUpgrades(UpgradeTable upgrades) {
  tables_.push_back(upgrades);
  known_.clear();
}

UpgradeTable EventDecoder::upgradesOfActor(ActorKey key) {
  const bool spawned = key.kind().empty();
  auto& found = spawned ? ofSpawned_ : ofKinds_;
  const std::string_view name = spawned ? key.name() : key.kind();
  if (const auto known = found.find(name); known != found.end()) return known->second;
  const std::shared_ptr<Router> router = router_.lock();
  const auto kind = router != nullptr ? router->kindOf(key) : nullptr;
  if (kind == nullptr) return {};
  return found.emplace(name, kind->eventUpgrades).first->second;
}

Task<Result<std::vector<ReadEvent>>> EventDecoder::decode(Journal& journal,
                                                          std::span<const ValueType* const> types,
                                                          const TaggedEvent& stored) {
  const ActorKey key(stored.key);
  const auto unreadable = [&](const Error& error) {
    return fail(error.code, fmt::format("cannot read event {} of {}: {}", stored.number,
                                        toString(key), error.message));
  };
  const auto indexOf = [&](const ValueType* type) {
    return static_cast<std::size_t>(std::ranges::find(types, type) - types.begin());
  };
  const bool takesOthers = indexOf(&valueType<OtherEvent>) != types.size();
  tables_[0] = upgradesOfActor(key);
  // Made anew after each wait, during which a table may have been added.
  const auto reader = [&] {
    return UpgradingReader(types, tables_, UpgradingReader::Drops::Apply);
  };

  const std::pair slot(stored.type, reinterpret_cast<std::uintptr_t>(tables_[0].data()));
  auto known = known_.find(slot);
  if (known == known_.end()) {
    const auto schema = co_await journal.schema(stored.type);
    if (!schema) co_return unreadable(schema.error());
    const EnumeratorPins::Choose choose = [&](const Schema& each) { return reader().choose(each); };
    const auto reading = co_await pins_.read(journal, **schema, choose);
    if (!reading && reading.error().code != ErrorCode::NotFound) {
      co_return unreadable(reading.error());
    }
    if (!reading && !takesOthers) co_return unreadable(notListed((*schema)->name()));
    known = known_.emplace(slot, Known{*schema, reading.value_or(Reading())}).first;
  }

  std::vector<BodyPtr> values;
  if (known->second.reading.type == nullptr) {
    values.push_back(makeBody<OtherEvent>(std::string(known->second.schema->name())));
  } else if (auto read = reader().read(known->second.reading, stored.payload)) {
    values = std::move(*read);
  } else {
    co_return unreadable(read.error());
  }
  std::vector<ReadEvent> events;
  for (BodyPtr& value : values) {
    if (indexOf(value->type()) == types.size()) {
      const std::string_view name = value->type()->name;
      if (!takesOthers) co_return unreadable(notListed(name));
      value = makeBody<OtherEvent>(std::string(name));
    }
    const std::size_t index = indexOf(value->type());
    events.push_back({Offset(), std::string(key.kind()), std::string(key.name()), stored.number,
                      stored.time, index, std::move(value)});
  }
  co_return events;
}

}  // namespace perdure::detail
