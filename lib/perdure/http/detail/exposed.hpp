// The routes that `Routes::expose` adds for actors and tags: a typed skin over exposed.cpp.
#pragma once

#include <memory>
#include <variant>

#include "perdure/http/detail/route.hpp"
#include "perdure/system/system.hpp"

#pragma GCC visibility push(default)

namespace perdure::http::detail {

/// A reply of void is `null`.
template <class Reply>
using JsonReply = std::conditional_t<std::is_void_v<Reply>, std::monostate, Reply>;

/// "/KIND/{id}" for an entity of that kind, or "/NAME" for a spawned actor.
Result<std::string> pathOfKind(const TargetPtr& anyEntity);
Result<std::string> pathOfActor(const TargetPtr& actor);
/// `path`, a '/' and the percent-encoded `name`.
std::string pathBelow(std::string_view path, std::string_view name);

Response badId();

template <class Reply>
Result<Response> replyAsJson(Result<Reply> reply) {
  if (!reply) return fail(std::move(reply).error());
  if constexpr (std::is_void_v<Reply>) {
    return json(std::monostate());
  } else {
    return json(*reply);
  }
}

template <class M>
Task<Result<Response>> askActor(ActorRef<Messages<M>> actor, const Request& request) {
  if (actor.id().empty()) co_return badId();
  PERDURE_TRY(const std::optional<std::string> key, request.idempotencyKey());
  PERDURE_TRY(const M message, request.json<M>());
  auto asking = key ? actor.withKey(*key).ask(message) : actor.ask(message);
  Result<ReplyOf<M>> reply = co_await asking;
  co_return replyAsJson(std::move(reply));
}

/// `find` gives the actor that a request is for.
template <class M, class Find>
Route askRoute(std::string_view path, Find find) {
  static_assert(Named<M>, "perdure: a message that is exposed over HTTP needs PERDURE_RECORD");
  static_assert(Encodable<JsonReply<ReplyOf<M>>>,
                "perdure: the reply of a message that is exposed over HTTP must be storable");
  return {
      .method = "POST",
      .pattern = pathBelow(path, M::perdureName()),
      .handler = [find](const Request& request) { return askActor<M>(find(request), request); },
      .description = {
          .body = &schemaOf<M>(), .reply = &schemaOf<JsonReply<ReplyOf<M>>>(), .takesKey = true}};
}

/// One event of a tag, with its value as JSON. The name is empty if its type is not exposed.
struct FeedEvent {
  Offset offset;
  std::string kind, id;
  std::uint64_t number = 0;
  Timestamp time;
  std::string_view name{};
  std::string json{};
};

/// An EventStream without its types.
class EventFeed {
 public:
  virtual ~EventFeed() = default;
  virtual Task<Result<std::vector<FeedEvent>>> read(bool wait) = 0;
  virtual void skipDeleted() = 0;
};

template <class... E>
class TagFeed final : public EventFeed {
 public:
  static std::shared_ptr<EventFeed> open(System& system, std::string_view tag, Offset after) {
    return std::make_shared<TagFeed>(system.eventsByTag<OtherEvent, E...>(tag, std::move(after)));
  }
  explicit TagFeed(EventStream<OtherEvent, E...> stream) : stream_(std::move(stream)) {}

  Task<Result<std::vector<FeedEvent>>> read(bool wait) override {
    auto reading = wait ? stream_.next() : stream_.poll();
    PERDURE_TRY(auto stored, co_await reading);
    std::vector<FeedEvent> events;
    for (auto& each : stored) {
      events.push_back({std::move(each.offset), std::move(each.kind), std::move(each.id),
                        each.number, each.time});
      (fillIn(events.back(), std::get_if<E>(&each.event)), ...);
    }
    co_return events;
  }
  void skipDeleted() override { stream_.skipDeleted(); }

 private:
  template <class T>
  static void fillIn(FeedEvent& event, const T* value) {
    if (value == nullptr) return;
    event.name = T::perdureName();
    event.json = toJson(*value);
  }

  EventStream<OtherEvent, E...> stream_;
};

using OpenFeed = std::shared_ptr<EventFeed> (*)(System&, std::string_view tag, Offset after);
Route tagRoute(std::string tag, OpenFeed open);

}  // namespace perdure::http::detail

#pragma GCC visibility pop
