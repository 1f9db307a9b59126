// A page of an actor's events, newest first.
//
// The journal reads forwards, stops at a size, and fails a whole read for one damaged event. So the
// page is made of ranges that end where the last began. A range that cannot be read whole is made
// shorter, down to the one event that is to blame.
#include <algorithm>
#include <iterator>

#include "perdure/admin/detail/stored_values.hpp"
#include "perdure/runtime/sleep.hpp"

namespace perdure::admin::stored {
namespace {

constexpr std::size_t bytesPerRange = std::size_t{256} << 10;
constexpr std::size_t bytesReadPerPage = std::size_t{4} << 20;

Task<Result<void>> addNewestFirst(const detail::Chunk& chunk, Descriptions& descriptions,
                                  std::vector<EventView>& page) {
  std::vector<EventView> views;
  std::string_view frames = chunk.frames;
  detail::RecordView event;
  for (const detail::Chunk::Stamp& stamp : chunk.stamps) {
    for (std::uint32_t taken = 0; taken < stamp.count && takeRecord(frames, event); ++taken) {
      EventView view{.number = chunk.first + views.size(), .time = stamp.time};
      event.forEachTag([&](std::string_view tag) { view.tags.emplace_back(tag); });
      const RawValue value(event.type, event.payload, maxListedSize);
      PERDURE_TRY(view.event, co_await descriptions.show(value));
      views.push_back(std::move(view));
    }
  }
  std::move(views.rbegin(), views.rend(), std::back_inserter(page));
  co_return {};
}

}  // namespace

Task<Result<std::vector<EventView>>> events(System& system, std::string kind, std::string id,
                                            std::uint64_t before, std::size_t limit) {
  PERDURE_TRY(const Found found, co_await findActor(system, kind, id));
  Descriptions descriptions(*found.journal);
  std::vector<EventView> page;
  const std::uint64_t deleted = found.head.trimmed.events;
  std::uint64_t end = found.head.last.events;
  if (before != 0) end = std::min(end, before - 1);
  std::uint64_t span = limit;
  for (std::size_t bytes = 0; end > deleted && page.size() < limit;) {
    if (bytes >= bytesReadPerPage && !page.empty()) break;
    co_await yield();
    span = std::min({span, end - deleted, std::uint64_t{limit - page.size()}});
    auto reading =
        found.journal->read(found.key, detail::Stream::Events, end - span + 1, end, bytesPerRange);
    const Result<detail::Chunk> chunk = co_await reading;
    const bool gone = !chunk && chunk.error().code == ErrorCode::NotFound;
    if (!chunk && !gone && !isDamage(chunk.error())) co_return fail(chunk.error());
    if (chunk) bytes += chunk->frames.size();

    if (chunk && chunk->count == span) {
      PERDURE_CHECK(co_await addNewestFirst(*chunk, descriptions, page));
      end -= span;
      if (chunk->frames.size() < bytesPerRange / 2) span *= 2;
    } else if (span > 1) {
      span = std::clamp<std::uint64_t>(chunk ? chunk->count : span, 1, span / 2);
    } else if (gone) {
      break;
    } else {
      const std::string why = chunk ? "it is missing" : chunk.error().message;
      page.push_back({.number = end--, .event = omitted({}, 0, why)});
    }
  }
  co_return page;
}

}  // namespace perdure::admin::stored
