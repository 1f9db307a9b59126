#include "perdure/persistence/detail/event_decoder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {
namespace {

Result<std::size_t> indexFor(const Schema& stored, std::span<const ValueType* const> types) {
  Error why(ErrorCode::Invalid,
            fmt::format("the query lists neither {} nor OtherEvent", stored.name()));
  const auto exact = std::ranges::find_if(types, [&](const ValueType* type) {
    return type->schema != nullptr && &type->schema() == &stored;
  });
  if (exact != types.end()) return exact - types.begin();
  bool named = false;
  for (std::size_t index = 0; index < types.size(); ++index) {
    if (types[index]->name != stored.name()) continue;
    auto readable = checkReadable(stored, types[index]->schema());
    if (readable) return index;
    named = true;
    why = std::move(readable).error();
  }
  const auto other = std::ranges::find(types, &valueType<OtherEvent>);
  if (other != types.end() && !named) return other - types.begin();
  return fail(std::move(why));
}

}  // namespace

Task<Result<std::vector<ReadEvent>>> EventDecoder::decode(Journal& journal,
                                                          std::span<const ValueType* const> types,
                                                          const TaggedEvent& stored) {
  const ActorKey key(stored.key);
  const auto unreadable = [&](const Error& error) {
    return fail(error.code, fmt::format("cannot read event {} of {}: {}", stored.number,
                                        toString(key), error.message));
  };
  if (!known_.contains(stored.type)) {
    const auto schema = co_await journal.schema(stored.type);
    if (!schema) co_return unreadable(schema.error());
    const auto index = indexFor(**schema, types);
    if (!index) co_return unreadable(index.error());
    known_[stored.type] = {*schema, *index};
  }
  const Known known = known_[stored.type];
  const ValueType& type = *types[known.index];
  Result<BodyPtr> value = type.decode != nullptr
                              ? type.decode(stored.payload)
                              : makeBody<OtherEvent>(std::string(known.schema->name()));
  if (!value) co_return unreadable(value.error());
  std::vector<ReadEvent> events;
  events.push_back({Offset(), std::string(key.kind()), std::string(key.name()), stored.number,
                    stored.time, known.index, std::move(*value)});
  co_return events;
}

}  // namespace perdure::detail
