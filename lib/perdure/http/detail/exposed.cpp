#include "perdure/http/detail/exposed.hpp"

#include <fmt/format.h>

#include "perdure/http/client.hpp"
#include "perdure/http/detail/problems.hpp"
#include "perdure/json/detail/forms.hpp"

namespace perdure::http::detail {
namespace {

/// What a reader of a tag has still to send.
struct FeedPosition {
  std::shared_ptr<EventFeed> feed;
  std::vector<FeedEvent> events{};
  bool sawDeleted = false;
};

Task<Result<void>> readOn(FeedPosition& position, bool wait) {
  auto events = co_await position.feed->read(wait);
  if (!events && events.error().code == ErrorCode::NotFound) {
    position.sawDeleted = true;
    position.feed->skipDeleted();
    events = co_await position.feed->read(false);
  }
  PERDURE_TRY(position.events, std::move(events));
  co_return {};
}

Task<Result<void>> sendFeed(std::shared_ptr<FeedPosition> position, BodyWriter& out) {
  while (true) {
    if (std::exchange(position->sawDeleted, false)) {
      PERDURE_CHECK(co_await out.event("perdure.deleted", "{}"));
    }
    for (const FeedEvent& event : position->events) {
      if (event.name.empty()) continue;
      const std::string data = fmt::format(
          R"({{"kind":{},"id":{},"number":{},"time":{},"event":{}}})", toJson(event.kind),
          toJson(event.id), event.number, toJson(event.time), event.json);
      const std::string id = toHex(Codec<Offset>::toStored(event.offset));
      PERDURE_CHECK(co_await out.event(event.name, data, id));
    }
    PERDURE_CHECK(co_await readOn(*position, true));
  }
}

Task<Result<Response>> followTag(std::string tag, OpenFeed open, const Request& request) {
  constexpr std::string_view foreignId =
      "Last-Event-ID, or ?after=, is not the id of an event with this tag in this store; or an "
      "event cannot be read";
  const std::string after = request.query("after").value_or("");
  std::optional<std::string> bytes = fromHex(request.header("Last-Event-ID").value_or(after));
  if (!bytes) co_return problem(400, foreignId);
  const bool resumes = !bytes->empty();
  const auto position = std::make_shared<FeedPosition>();
  position->feed = open(request.system(), tag, *Codec<Offset>::fromStored(std::move(*bytes)));
  // The first read comes before the head, so that its failure has a status.
  const Result<void> begun = co_await readOn(*position, false);
  if (!begun && resumes && begun.error().code == ErrorCode::Invalid) {
    co_return problem(400, foreignId);
  }
  PERDURE_CHECK(begun);
  co_return events([position](BodyWriter& out) { return sendFeed(position, out); });
}

}  // namespace

Result<std::string> pathOfKind(const TargetPtr& anyEntity) {
  if (const Error* defect = defectOf(anyEntity)) return fail(*defect);
  return pathBelow({}, anyEntity->key().kind()) + "/{id}";
}

Result<std::string> pathOfActor(const TargetPtr& actor) {
  if (const Error* defect = defectOf(actor)) return fail(*defect);
  const ActorKey key = actor->key();
  return pathBelow(key.kind().empty() ? "" : pathBelow({}, key.kind()), key.name());
}

std::string pathBelow(std::string_view path, std::string_view name) {
  return fmt::format("{}/{}", path, percentEncode(name));
}

Response badId() { return problem(400, fmt::format("an id has 1 to {} bytes", maxNameSize)); }

Route tagRoute(std::string tag, OpenFeed open) {
  return {.method = "GET",
          .pattern = pathBelow("/events", tag),
          .handler = [tag, open](const Request& request) { return followTag(tag, open, request); },
          .description = {.summary = "Follow the events with this tag. Resumes by Last-Event-ID.",
                          .contentType = std::string(eventStreamType)}};
}

}  // namespace perdure::http::detail
