#include "perdure/admin/detail/stored_values.hpp"

#include "perdure/core/detail/inspect.hpp"
#include "perdure/persistence/detail/stored_actor.hpp"
#include "perdure/runtime/detail/scheduler.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/system/detail/node_runner.hpp"

namespace perdure::admin::stored {

bool isAtRest(System& system) {
  const std::shared_ptr<Journal> journal = detail::Node::of(system).journal();
  return journal != nullptr && journal->isReadOnly();
}

Result<std::shared_ptr<Journal>> journalOf(System& system) {
  return detail::Node::of(system).requireJournal();
}

std::shared_ptr<Kept> keptBy(System& system) {
  detail::NodeRunner* runner = detail::Node::of(system).runner;
  if (runner == nullptr) return std::make_shared<Kept>();
  std::any& kept = runner->keptByAdmin;
  if (!kept.has_value()) kept = std::make_shared<Kept>();
  return std::any_cast<std::shared_ptr<Kept>>(kept);
}

Task<Result<Found>> findActor(System& system, std::string_view kind, std::string_view id) {
  Found found;
  PERDURE_TRY(found.journal, journalOf(system));
  PERDURE_TRY(found.key, detail::storedKey(kind, id));
  auto reading = found.journal->head(found.key);
  PERDURE_TRY(found.head, co_await reading);
  if (found.head.last.events != 0 || found.head.last.ledger != 0) co_return found;
  co_return fail(ErrorCode::NotFound,
                 toString(detail::ActorKey(found.key)) + " has stored nothing");
}

AnyValue omitted(std::string_view type, std::size_t size, std::string_view why) {
  const Omitted value{std::string(type), size, std::string(why)};
  return AnyValue::of(value);
}

AnyValue shownIfSound(const detail::Schema& type, std::string_view bytes, std::size_t limit) {
  if (detail::ValueVisitor nobody; bytes.size() <= limit) {
    const Result<void> sound = detail::inspect(type, bytes, nobody);
    if (!sound) return omitted(type.name(), bytes.size(), sound.error().message);
  }
  return shown(type, bytes, limit);
}

Task<Result<const detail::Schema*>> Descriptions::find(std::uint64_t type) {
  if (const auto known = known_.find(type); known != known_.end()) co_return known->second;
  Result<const detail::Schema*> schema = co_await journal_.schema(type);
  if (schema || isDamage(schema.error())) known_.emplace(type, schema);
  co_return schema;
}

Task<Result<AnyValue>> Descriptions::show(const RawValue& value) {
  const Result<const detail::Schema*> type = co_await find(value.type);
  if (!type && !isDamage(type.error())) co_return fail(type.error());
  if (!type) co_return omitted({}, value.size, type.error().message);
  if (value.bytes.size() == value.size) co_return shownIfSound(**type, value.bytes, value.size);
  co_return omitted((*type)->name(), value.size, "it is too large to show");
}

Task<Result<std::string>> Descriptions::nameOf(std::uint64_t type) {
  const Result<const detail::Schema*> schema = co_await find(type);
  if (schema) co_return std::string((*schema)->name());
  if (!isDamage(schema.error())) co_return fail(schema.error());
  co_return std::string();
}

DeliveryState stateOfStored(const detail::Outgoing& delivery, std::uint64_t generation) {
  using Stage = detail::Outgoing::Stage;
  if (delivery.stage == Stage::Rejected) return DeliveryState::Rejected;
  if (delivery.stage == Stage::PartlyDone) return DeliveryState::PartlyDone;
  if (delivery.stage == Stage::PartlyCompensated) return DeliveryState::PartlyCompensated;
  // As DeliverySender::doubtIfRestored will find.
  if (delivery.generation < generation && !delivery.lane->destination().peer().empty()) {
    return DeliveryState::Restored;
  }
  return delivery.lane->queue().front() == &delivery ? DeliveryState::Sent : DeliveryState::Waiting;
}

std::optional<Trouble> holdIn(DeliveryState state) {
  if (state == DeliveryState::PartlyDone) return Trouble::PartlyDone;
  if (state == DeliveryState::PartlyCompensated) return Trouble::PartlyCompensated;
  if (state == DeliveryState::Restored) return Trouble::Restored;
  return std::nullopt;
}

DeliveryView viewOfStored(const detail::Outgoing& delivery, std::uint64_t generation) {
  const detail::Address to = delivery.lane->destination();
  DeliveryView view;
  view.id = toString(detail::publicId(delivery.id));
  view.destination = {std::string(to.peer()), std::string(to.key().kind()),
                      std::string(to.key().name())};
  view.state = stateOfStored(delivery, generation);
  view.since = delivery.created;
  if (delivery.lastError != nullptr) view.reason = delivery.lastError->message;
  if (view.state == DeliveryState::Restored) {
    view.reason =
        "its sender's store was restored or copied since it was made, so it may have taken effect";
  }
  return view;
}

}  // namespace perdure::admin::stored
