#include "perdure/queue/detail/broker_actor_base.hpp"

#include <algorithm>
#include <string>

#include "perdure/system/system.hpp"

namespace perdure::queue::detail {
namespace {

/// Tuning: beanstalk connections pause while this many bytes of events are not yet durable. More
/// makes larger commits and takes more memory. The benchmark `queue/beanstalk` runs through it.
constexpr std::uint64_t undurableLimit = 16 << 20;

template <class... E>
EventStream<E...> eventsOfSpawned(System& system, std::string_view name, std::uint64_t after,
                                  Events<E...> /*types*/) {
  return system.eventsById<E...>("", name, after);
}

/// `persist` applies an Event as it is, where it would decode a copy of a named value (`queue`).
template <class E>
Event<E> takeEvent(E& value) {
  Event<E> owned = event<E>();
  owned.value() = std::move(value);
  return owned;
}

tl::unexpected<Error> missingEvent(std::uint64_t number) {
  return fail(ErrorCode::Corrupt, "the queue's event " + std::to_string(number) + " is missing");
}

}  // namespace

void BrokerActorBase::log(LogLevel level, std::string_view text) const {
  system().log(level, text);
}

Result<void> BrokerActorBase::admit(Sent& event) {
  Event<Sent> owned = takeEvent(event);
  auto started = persistAsync(owned).started();
  event = std::move(owned.value());
  return started;
}

Result<void> BrokerActorBase::admit(std::vector<Sent> events) {
  Batch batch;
  for (Sent& each : events) batch.add(takeEvent(each));
  return persistAsync(batch).started();
}

void BrokerActorBase::record(Change change) {
  const auto start = [this](auto& event) {
    return persistAsync(takeEvent(event), allowWhenFull()).started();
  };
  const auto started = std::visit(start, change);
  if (!started) throw WriteFailed(started.error());
}

Task<void> BrokerActorBase::durable() {
  const auto written = backlog().history().written;
  co_await flush();
  durableBytes_ = std::max(durableBytes_, written);
}

bool BrokerActorBase::congested() const {
  return backlog().history().written - durableBytes_ > undurableLimit;
}

std::uint64_t BrokerActorBase::storeLimit() const { return system().metrics().storeLimitBytes; }

bool BrokerActorBase::storeAtLimit() const {
  const Metrics metrics = system().metrics();
  return metrics.storeLimitBytes != 0 && metrics.storeBytes >= metrics.storeLimitBytes;
}

Task<Result<std::vector<Change>>> BrokerActorBase::read(std::uint64_t first, std::size_t limit) {
  PERDURE_TRY(auto events, co_await readAny(first, limit, BrokerState::Events{}));
  if (events.empty()) co_return missingEvent(first);
  std::vector<Change> changes;
  changes.reserve(events.size());
  for (auto& stored : events) changes.push_back(std::move(stored.event));
  co_return changes;
}

Task<Result<std::optional<Change>>> BrokerActorBase::readDamaged(std::uint64_t number) {
  auto stream = eventsOfSpawned(system(), id(), number - 1, BrokerState::Events{});
  stream.acceptDamaged();
  auto events = co_await stream.poll(1);
  if (events && events->empty()) co_return missingEvent(number);
  if (events) co_return std::optional<Change>(std::move(events->front().event));
  // A damaged fingerprint names a type that the journal or this program does not know.
  const auto code = events.error().code;
  if (code != ErrorCode::Corrupt && code != ErrorCode::Invalid) co_return fail(events.error());
  co_return std::optional<Change>();
}

}  // namespace perdure::queue::detail
