#include "perdure/queue/detail/stored_broker.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/actor/any_value.hpp"
#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/queue/detail/broker_actor_base.hpp"
#include "perdure/queue/detail/digest.hpp"
#include "perdure/queue/detail/listings.hpp"
#include "perdure/queue/detail/validation.hpp"

namespace perdure::queue::detail {
namespace {

namespace library = perdure::detail;

const library::StateType& brokerStateType() {
  return *library::Persistence::stateTypeOf(static_cast<const BrokerActorBase*>(nullptr));
}

Task<Result<Change>> changeIn(library::Journal& journal, const library::Chunk& chunk) {
  library::RecordView record;
  std::string_view frames = chunk.frames;
  if (!takeRecord(frames, record)) co_return fail(ErrorCode::Corrupt, "the event is missing");
  PERDURE_TRY(const library::Schema* type, co_await journal.schema(record.type));
  const AnyValue event(*type, std::string(record.payload));
  if (type->name() == library::storedName<Sent>()) {
    PERDURE_TRY(Sent sent, event.as<Sent>());
    co_return Change(std::move(sent));
  }
  PERDURE_TRY(Rewritten rewritten, event.as<Rewritten>());
  co_return Change(std::move(rewritten));
}

/// Without those that are lost to damage.
Task<Result<std::vector<Content>>> storedContents(library::Journal& journal, const std::string& key,
                                                  std::uint64_t number) {
  auto reading = journal.read(key, library::Stream::Events, number, number, 1);
  Result<library::Chunk> chunk = co_await reading;
  const bool damaged = !chunk && chunk.error().code == ErrorCode::Corrupt;
  if (damaged) {
    reading = journal.readUnchecked(key, number);
    chunk = co_await reading;
  }
  Result<Change> change = chunk.map([](const library::Chunk&) { return Change(); });
  if (chunk) change = co_await changeIn(journal, *chunk);
  if (change) co_return (damaged ? intactContentsOf : contentsOf)(std::move(*change));
  const ErrorCode code = change.error().code;
  if (code == ErrorCode::NotFound) {
    co_return fail(ErrorCode::Unavailable, "the broker runs, and has moved a message: try again");
  }
  if (code != ErrorCode::Corrupt && code != ErrorCode::Invalid) co_return fail(change.error());
  co_return std::vector<Content>();
}

}  // namespace

std::string_view brokerStateName() { return library::storedName<BrokerState>(); }

bool isBrokerEvent(std::string_view type) {
  return std::ranges::any_of(brokerStateType().events, [type](const library::EventType& event) {
    return event.value->name == type;
  });
}

Task<Result<StoredBroker>> StoredBroker::read(Journal& journal, std::string name,
                                              StoredBroker earlier) {
  StoredBroker broker;
  PERDURE_TRY(broker.key_, library::storedKey({}, name));
  auto finding = journal.head(broker.key_);
  PERDURE_TRY(const library::Head head, co_await finding);
  if (head.last.events == 0) {
    co_return fail(ErrorCode::NotFound, fmt::format("no broker {} has stored anything", name));
  }
  if (earlier.key_ == broker.key_ && earlier.lastEvent_ == head.last.events) co_return earlier;
  auto reading = library::readStoredState(journal, broker.key_, brokerStateType());
  PERDURE_TRY(const library::StoredState stored, co_await reading);
  broker.lastEvent_ = stored.lastEvent;
  broker.backlog_ = {stored.state, &static_cast<const BrokerState*>(stored.state.get())->backlog};
  co_return broker;
}

Stats StoredBroker::stats() const { return statsOf(*backlog_, {}); }

Task<Result<std::vector<DeadLetter>>> StoredBroker::deadLetters(Journal& journal,
                                                                ListDead page) const {
  PERDURE_CHECK(checkName(page.queue));
  std::vector<DeadLetter> letters = deadLettersOf(*backlog_, page);
  std::map<std::uint64_t, std::vector<DeadLetter*>> byEvent;
  for (DeadLetter& letter : letters) byEvent[backlog_->job(letter.id)->event].push_back(&letter);
  for (const auto& entry : byEvent) {
    std::vector<Content> contents;
    if (entry.first != 0) {
      PERDURE_TRY(contents, co_await storedContents(journal, key_, entry.first));
    }
    for (DeadLetter* letter : entry.second) {
      const auto content = std::ranges::lower_bound(contents, letter->id, {}, &Content::id);
      letter->damaged = content == contents.end() || content->id != letter->id;
      if (letter->damaged) continue;
      letter->body = std::move(content->body);
      letter->key = std::move(content->key);
      letter->sentAt = content->sentAt;
    }
  }
  co_return letters;
}

}  // namespace perdure::queue::detail
