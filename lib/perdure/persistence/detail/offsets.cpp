#include "perdure/persistence/detail/offsets.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <array>

#include "perdure/core/detail/text.hpp"

// An offset is stored in users' records. Its numbers are u64, little-endian:
//
//     of an event     position, 0, 1, generation, nonce, checksum, place
//     of a part of it position, 0, 3, generation, nonce, checksum, parts seen, place
//     vouched for     number, 0, 2
//     from 0.1        position, place
//
// A place is the store's id after its size in one byte, which is never 0, then the sequence in one
// byte and the topic's name. In 0.1 the tag follows the id, and nothing does for an actor.

namespace perdure {
namespace detail {
namespace {

constexpr std::string_view formOfEvent("\0\1", 2);
constexpr std::string_view formVouched("\0\2", 2);
constexpr std::string_view formOfPart("\0\3", 2);
constexpr std::size_t offsetWordSize = sizeof(std::uint64_t);

void addOffsetWord(std::string& bytes, std::uint64_t word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

std::uint64_t takeOffsetWord(std::string_view& bytes) {
  std::uint64_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof word));
  return word;
}

std::string& addStoreId(std::string& bytes, std::string_view storeId) {
  return bytes.append(1, static_cast<char>(storeId.size())).append(storeId);
}

std::string& addPlace(std::string& bytes, std::string_view storeId, const Topic& topic) {
  return addStoreId(bytes, storeId).append(1, static_cast<char>(topic.sequence)).append(topic.name);
}

std::uint64_t checksumOfEvent(const TaggedEvent& event) {
  const std::array words{event.number, event.type,
                         static_cast<std::uint64_t>(event.time.time_since_epoch().count())};
  std::uint64_t seed = XXH3_64bits(words.data(), sizeof words);
  seed = XXH3_64bits_withSeed(event.key.data(), event.key.size(), seed);
  return XXH3_64bits_withSeed(event.payload.data(), event.payload.size(), seed);
}

std::string describeTopic(const Topic& topic) {
  return topic.sequence == Sequence::Tag ? fmt::format("the tag \"{}\"", printable(topic.name))
                                         : printable(toString(ActorKey(topic.name)));
}

}  // namespace

Offset offsetOf(const TaggedEvent& event, Generation writer, std::string_view storeId,
                const Topic& topic, std::uint64_t partsSeen) {
  std::string bytes;
  bytes.reserve(4 * offsetWordSize + formOfEvent.size() + 2 + storeId.size() + topic.name.size());
  addOffsetWord(bytes, event.position);
  bytes.append(partsSeen == 0 ? formOfEvent : formOfPart);
  for (const std::uint64_t word : {writer.number, writer.nonce, checksumOfEvent(event)})
    addOffsetWord(bytes, word);
  if (partsSeen != 0) addOffsetWord(bytes, partsSeen);
  addPlace(bytes, storeId, topic);
  return *Codec<Offset>::fromStored(std::move(bytes));
}

Result<ResumePoint> resumePointOf(const Offset& offset, std::string_view storeId,
                                  const Topic& topic) {
  if (offset == Offset()) return ResumePoint();
  std::string_view rest = Codec<Offset>::toStored(offset);
  ResumePoint point{takeOffsetWord(rest)};
  const bool ofActor = topic.sequence == Sequence::Actor;
  if (rest == formVouched && ofActor) return point;
  std::string place;
  const bool ofPart = rest.starts_with(formOfPart) && point.position != 0;
  if (ofPart || rest.starts_with(formOfEvent)) {
    rest.remove_prefix(formOfEvent.size());
    point.writer = Generation{takeOffsetWord(rest), takeOffsetWord(rest)};
    point.checksum = takeOffsetWord(rest);
    if (ofPart) point.partsSeen = takeOffsetWord(rest);
    addPlace(place, storeId, topic);
  } else {
    point.writer = Generation();
    addStoreId(place, storeId).append(ofActor ? "" : topic.name);
  }
  if (rest == place) return point;
  return fail(ErrorCode::Invalid,
              fmt::format("this offset is not of {} in this store", describeTopic(topic)));
}

Result<void> checkResumable(const ResumePoint& point, const Topic& topic,
                            const Provenance& provenance, EventAtPoint found) {
  const auto refuse = [&](std::string_view why) {
    return fail(ErrorCode::Invalid, fmt::format("cannot resume {} after event {}: {}",
                                                describeTopic(topic), point.position, why));
  };
  constexpr std::string_view rebuild =
      "undo what was built from the lost events, or build it again from the beginning";
  const bool otherWriter = point.writer && *point.writer != provenance.writerOf(point.position);
  if (otherWriter && !point.bareNumber) {
    return refuse(
        fmt::format("the offset is from generation {} of the store, but the store has been "
                    "restored to a history that lacks that event; {}",
                    point.writer->number, rebuild));
  }
  if (found.pastTheEnd) {
    return refuse(
        fmt::format("the store has no such event yet; if it has been restored, {}", rebuild));
  }
  if (otherWriter) {
    const bool fromFirst =
        !provenance.ended.empty() && provenance.ended.front().writer == Generation();
    return refuse(
        fmt::format("the store has been restored, so a number above {} may mean an event that it "
                    "has lost; resume by "
                    "Stored::offset, or pass Offset::vouchedNumber({}) if the number was read "
                    "since the last restore",
                    fromFirst ? provenance.ended.front().last : 0, point.position));
  }
  if (point.checksum && found.event != nullptr &&
      *point.checksum != checksumOfEvent(*found.event)) {
    return refuse(fmt::format(
        "the store has another event there than the offset's, so it has been rolled back; {}",
        rebuild));
  }
  return {};
}

}  // namespace detail

std::uint64_t Offset::position() const {
  std::string_view rest = bytes_;
  const std::uint64_t position = detail::takeOffsetWord(rest);
  return position != 0 && rest.starts_with(detail::formOfPart) ? position - 1 : position;
}

Offset Offset::vouchedNumber(std::uint64_t number) {
  std::string bytes;
  detail::addOffsetWord(bytes, number);
  return Offset(std::move(bytes.append(detail::formVouched)));
}

}  // namespace perdure
