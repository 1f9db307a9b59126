#include "perdure/journal/embedded/blocks/heads.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail::blocks {
namespace {

/// Makes times sort as unsigned numbers.
constexpr std::uint64_t timeSignBit = std::uint64_t{1} << 63;

std::uint64_t trimStream(StreamHead& stream, std::uint64_t upTo) {
  upTo = std::min(upTo, stream.last);
  if (upTo <= stream.trimmed) return 0;
  const std::uint64_t average = stream.liveBytes / (stream.last - stream.trimmed);
  const std::uint64_t dead =
      upTo == stream.last ? stream.liveBytes : average * (upTo - stream.trimmed);
  stream.liveBytes -= dead;
  stream.trimmed = upTo;
  return dead;
}

}  // namespace

std::uint64_t ActorHead::apply(const Run& run) {
  StreamHead& stream = streams[run.stream];
  if (run.count != 0 && run.last() > stream.last) {
    stream.last = run.last();
    stream.tail = run.position;
    stream.unmarked = run.marked ? 0 : stream.unmarked + walkingCost(run);
    stream.liveBytes += run.footprint();
  }
  if (run.change.wake) wake = *run.change.wake;
  if (run.change.snapshots) snapshots = *run.change.snapshots;
  return (run.count == 0 ? run.footprint() : 0) +
         trimStream(streams.events, run.change.trim.events) +
         trimStream(streams.ledger, run.change.trim.ledger);
}

Head ActorHead::published(std::uint64_t epoch) const {
  return {.epoch = epoch,
          .last = {streams.events.last, streams.ledger.last},
          .trimmed = {streams.events.trimmed, streams.ledger.trimmed},
          .wake = wake,
          .snapshots = snapshots};
}

std::string nameOf(std::string_view key) {
  return printable(ActorKey(key).valid() ? toString(ActorKey(key)) : std::string(key), 400);
}

ActorHead headIn(const KeyValue& entry) {
  FieldReader fields(bodyOf(entry));
  ActorHead head;
  for (StreamHead* stream : {&head.streams.events, &head.streams.ledger}) {
    *stream = {fields.number(), fields.number(), fields.number(), fields.number(), fields.number()};
    if (stream->trimmed > stream->last) corrupt("a head is malformed");
  }
  head.wake = toTime(fields.number() - 1);
  if (head.wake < atOnce) head.wake = never;
  head.snapshots = {fields.number(), fields.number()};
  return head;
}

ActorHead storedHead(ReadTransaction& view, std::string_view key) {
  try {
    Key wanted(Table::Heads);
    const auto entry = seek(view, wanted.add(key));
    return entry && entry->key == std::string_view(wanted) ? headIn(*entry) : ActorHead();
  } catch (const StoreFailure& failure) {
    if (!isDamage(failure)) throw;
    corrupt(fmt::format("the head of actor {} cannot be read: {}", nameOf(key), failure.what()));
  }
}

void putHead(Editor& editor, std::string_view key, const ActorHead& head, Timestamp indexedWake) {
  std::array<char, 13 * std::size_t{10}> body;
  char* end = body.data();
  const auto number = [&end](std::uint64_t value) {
    end += protozero::add_varint_to_buffer(end, value);
  };
  for (const StreamHead& stream : {head.streams.events, head.streams.ledger}) {
    for (const std::uint64_t field :
         {stream.last, stream.trimmed, stream.tail, stream.unmarked, stream.liveBytes}) {
      number(field);
    }
  }
  number(head.wake == never ? 0 : toNumber(head.wake) + 1);
  for (const std::uint64_t snapshot : head.snapshots) number(snapshot);
  editor.put(Key(Table::Heads).add(key), {body.data(), end});

  if (head.wake == indexedWake) return;
  const ActorKey actor(key);
  if (indexedWake != never) editor.erase(wakeKey(actor.kind(), indexedWake, actor.name()));
  if (head.wake != never) editor.put(wakeKey(actor.kind(), head.wake, actor.name()), {});
}

Key wakePrefix(std::string_view kind) { return Key(Table::Wakes).addSized(kind); }

Key wakeKey(std::string_view kind, Timestamp due, std::string_view name) {
  return wakePrefix(kind).addNumber(toNumber(due) ^ timeSignBit).add(name);
}

std::string_view wakeKindIn(std::string_view key) {
  FieldReader fields(key);
  fields.take(2);  // the table, and the high byte of the size
  return fields.take(fields.fixed<std::uint8_t>());
}

WakeEntry wakeEntryIn(std::string_view key) {
  FieldReader fields(key);
  fields.take(3 + wakeKindIn(key).size());
  const std::uint64_t due = numberAt(fields.take(sizeof(std::uint64_t)), 0) ^ timeSignBit;
  return {toTime(due), std::string(fields.rest())};
}

}  // namespace perdure::detail::blocks
