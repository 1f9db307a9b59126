// The file of export and import, without the command around it.
#include <algorithm>

#include "conformance/suite/cases.hpp"
#include "perdure/journal/archive/archive_file.hpp"
#include "support/catch.hpp"

namespace perdure::test {
namespace {

using namespace detail;
using conformance::ada;
using conformance::bob;

using Item = std::function<Result<void>(ArchiveSink&)>;

Item eventsItem(std::uint64_t first, const conformance::Strings& payloads,
                const conformance::Strings& tags = {},
                std::uint64_t type = opaqueType().fingerprint()) {
  Chunk chunk{first, payloads.size(), {}, {{static_cast<std::uint32_t>(payloads.size()), {}}}};
  for (const std::string& payload : payloads) {
    const std::size_t start = beginRecord(chunk.frames, type);
    chunk.frames += payload;
    endRecord(chunk.frames, start, tags);
  }
  return [chunk](ArchiveSink& sink) { return sink.records(Stream::Events, chunk); };
}

Item actorItem(const std::string& key, Head head) {
  return [key, head](ArchiveSink& sink) { return sink.actor(ActorKey(key), head); };
}

Item partItem(std::uint64_t number, std::uint64_t size, std::uint64_t offset, const char* bytes) {
  return [=](ArchiveSink& sink) {
    return sink.snapshot({number, opaqueType().fingerprint(), size, offset, bytes});
  };
}

Item taggedItem(std::uint64_t position, std::uint64_t number) {
  return [=](ArchiveSink& sink) { return sink.tagged(position, ActorKey(ada), number); };
}

std::vector<Item> soundItems() {
  return {[](ArchiveSink& sink) { return sink.begin({"id"}); },
          [](ArchiveSink& sink) { return sink.type(opaqueType()); },
          actorItem(ada, {.last = {3, 0}, .trimmed = {1, 0}, .snapshots = {3, 0}}),
          eventsItem(2, {"two", "three"}, {"t"}),
          partItem(3, 4, 0, "ab"),
          partItem(3, 4, 2, "cd"),
          actorItem(bob, {.last = {1, 0}, .trimmed = {}}),
          eventsItem(1, {"one"}),
          [](ArchiveSink& sink) { return sink.tag("t", 3); },
          taggedItem(2, 2),
          taggedItem(3, 3),
          [](ArchiveSink& sink) { return sink.finish(); }};
}

std::unique_ptr<ArchiveSink> writerInto(std::string& file) {
  return makeArchiveWriter([&file](std::string_view bytes) {
    file += bytes;
    return Result<void>();
  });
}

std::string fileOf(const std::vector<Item>& items) {
  std::string file;
  const auto writer = writerInto(file);
  for (const Item& item : items) must(item(*writer));
  return file;
}

/// Reads `file`, and writes what arrives into `copy`.
Result<void> copyArchive(std::string_view file, std::string& copy) {
  const auto read = [&](std::span<char> buffer) -> Result<std::size_t> {
    const std::size_t count = file.copy(buffer.data(), buffer.size());
    file.remove_prefix(count);
    return count;
  };
  return readArchive(read, *writerInto(copy));
}

/// Whether it is refused with a position, before the sink is told to finish.
bool isRefused(std::string_view file) {
  std::string copy;
  const Result<void> outcome = copyArchive(file, copy);
  const std::string finishing("\x08\0\0\0\0\0\0\0", 8);
  return !outcome && outcome.error().message.find("at byte") != std::string::npos &&
         (copy.size() < 16 || copy.substr(copy.size() - 16, 8) != finishing);
}

TEST_CASE("an export is read back as it was written, with records of any size") {
  std::vector<Item> items = soundItems();
  items[6] = actorItem(bob, {.last = {3, 0}, .trimmed = {}});
  items[7] = eventsItem(1, conformance::Strings(3, conformance::noise(maxRecordSize, 1)));
  for (const std::string& file : {fileOf(soundItems()), fileOf(items)}) {
    std::string copy;
    CHECK(copyArchive(file, copy));
    CHECK((copy == file));
  }
}

TEST_CASE("an export with a flipped bit, cut off anywhere or run on is refused with a position") {
  const std::string file = fileOf(soundItems());
  for (std::size_t at = 0; at < file.size(); ++at) {
    CAPTURE(at);
    REQUIRE(isRefused(file.substr(0, at)));
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = file;
      damaged[at] = static_cast<char>(damaged[at] ^ 1 << bit);
      REQUIRE(isRefused(damaged));
    }
  }
  CHECK(isRefused(file + '\0'));
}

TEST_CASE("an export whose items are dropped, repeated or swapped is refused despite checksums") {
  for (std::size_t index = 0; index < soundItems().size(); ++index) {
    CAPTURE(index);
    const auto place = static_cast<std::ptrdiff_t>(index);
    std::vector<Item> items = soundItems();
    items.erase(items.begin() + place);
    CHECK(isRefused(fileOf(items)));
    items = soundItems();
    items.insert(items.begin() + place, soundItems()[index]);
    CHECK(isRefused(fileOf(items)));
    items = soundItems();
    std::swap(items[index], items[(index + 1) % items.size()]);
    CHECK(isRefused(fileOf(items)));
  }
}

TEST_CASE("an export that contradicts itself is refused") {
  const std::vector<std::pair<std::size_t, Item>> changes{
      {2, actorItem(ada, {.last = {3, 0}, .trimmed = {4, 0}, .snapshots = {3, 0}})},
      {2, actorItem(ada, {.last = {3, 0}, .trimmed = {1, 0}, .snapshots = {3, 3}})},
      {2, actorItem("\x09short", {.last = {3, 0}, .trimmed = {1, 0}, .snapshots = {3, 0}})},
      {3, eventsItem(2, {"two", "three", "four"}, {"t"})},
      {3, eventsItem(2, {"two", "three"}, {"t", "t"})},
      {3, eventsItem(2, {"two", "three"}, {"u"})},
      {5, partItem(3, 4, 2, "cde")},
      {5, partItem(3, 5, 2, "cde")},
      {6, actorItem(ada, {.last = {1, 0}, .trimmed = {}})},
      {7, eventsItem(1, {"one"}, {}, 1234)},
      {10, taggedItem(4, 3)},
      {10, taggedItem(3, 1)},
  };
  for (std::size_t index = 0; index < changes.size(); ++index) {
    CAPTURE(index);
    std::vector<Item> items = soundItems();
    items[changes[index].first] = changes[index].second;
    CHECK(isRefused(fileOf(items)));
  }
}

}  // namespace
}  // namespace perdure::test
