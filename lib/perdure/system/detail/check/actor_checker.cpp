#include "perdure/system/detail/check/actor_checker.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/router.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/persistence/detail/recovery.hpp"
#include "perdure/persistence/detail/stored_actor.hpp"

namespace perdure::detail {
namespace {

Result<void> checkReadable(const CheckContext& context, ActorKey key, BodyPtr message) {
  const std::shared_ptr<const Kind> receiver = context.router.kindOf(key);
  if (receiver == nullptr) return fail(ErrorCode::NotFound, "the program does not host that actor");
  try {
    PERDURE_GET(const BodyPtr decoded, receiver->decode(std::move(message)));
    const auto added = context.messageChecks.find({std::string(key.kind()), decoded->type()});
    return added != context.messageChecks.end() ? added->second(*decoded) : Result<void>();
  } catch (...) {
    return fail(Recovery::userThrew, "the program threw: " + describe(std::current_exception()));
  }
}

}  // namespace

ActorChecker::ActorChecker(CheckContext& context, ActorKey key, const Head& head)
    : context_(context),
      key_(key.bytes()),
      head_(head),
      kind_(context.router.kindOf(key)),
      type_(kind_ != nullptr ? kind_->state : nullptr),
      start_(head.purged),
      ledger_(head.trimmed.ledger) {
  if (type_ == nullptr) return;
  for (const EventType& event : type_->events) eventTypes_.push_back(event.value);
}

void ActorChecker::report(StoreProblem problem) {
  problem.kind = key().kind();
  problem.id = key().name();
  context_.add(std::move(problem));
}

void ActorChecker::reportOnce(Part part, std::string_view type, std::string reason,
                              bool onlyHistory) {
  if (!reported_.emplace(part, type, onlyHistory).second) return;
  report({.part = part,
          .type = std::string(type),
          .reason = std::move(reason),
          .onlyHistory = onlyHistory});
}

Result<void> ActorChecker::addSnapshot(const SnapshotPart& part) {
  if (type_ == nullptr) return {};
  snapshotBytes_.append(part.bytes);
  if (snapshotBytes_.size() < part.size) return {};
  ++context_.report.snapshots;
  PERDURE_GET(const Schema* stored, context_.typeOf(part.type));
  if (const Result<void> loaded = loadSnapshot(part.number, *stored); !loaded) {
    // A recovery does without a snapshot that it cannot decode, but not one whose upgrade throws.
    const bool stops =
        loaded.error().code == Recovery::userThrew && part.number == head_.snapshots[0];
    snapshotProblems_.push_back(
        {.part = Part::Snapshot,
         .type = std::string(stored->name()),
         .reason = fmt::format("the snapshot at event {}: {}", part.number, loaded.error().message),
         .onlyHistory = !stops});
  }
  snapshotBytes_ = std::string();
  return {};
}

Result<void> ActorChecker::loadSnapshot(std::uint64_t number, const Schema& stored) {
  PERDURE_GET(const StateDecoder decoder,
              Result<StateDecoder>(context_.decoderFor(*type_, stored, Purpose::Snapshot)));
  std::string_view bytes = snapshotBytes_;
  takeStamp(bytes);
  std::shared_ptr<void> state = type_->history.makeScratch();
  PERDURE_DO(readInto(state.get(), decoder, bytes));
  if (number < head_.trimmed.events) return {};
  snapshot_ = std::move(state);
  start_ = number;
  eventsDecide_ = type_->history.checksSnapshots && decoder.reader->type == type_->snapshot;
  return {};
}

void ActorChecker::beginEvents() {
  if (std::exchange(eventsBegun_, true)) return;
  const bool recoverable = start_ >= head_.trimmed.events;
  if (!recoverable && snapshotProblems_.empty()) {
    reportOnce(Part::Snapshot, {},
               fmt::format("events up to {} are deleted, and no snapshot covers them",
                           head_.trimmed.events));
  }
  for (StoreProblem& problem : snapshotProblems_) {
    problem.onlyHistory = problem.onlyHistory && recoverable;
    report(std::move(problem));
  }
  if (head_.trimmed.events == head_.purged) state_ = type_->history.makeScratch();
  reach(head_.trimmed.events);
}

void ActorChecker::reach(std::uint64_t number) {
  if (number != start_ || snapshot_ == nullptr) return;
  if (state_ == nullptr || !eventsDecide_) state_ = snapshot_;
  snapshot_.reset();
}

Result<void> ActorChecker::addRecords(Stream stream, const Chunk& chunk) {
  if (type_ != nullptr) beginEvents();
  std::uint64_t number = chunk.first;
  RecordView record;
  for (std::string_view frames = chunk.frames; takeRecord(frames, record); ++number) {
    if (stream == Stream::Ledger) {
      PERDURE_DO(ledger_.replay(record.payload));
    } else if (type_ != nullptr) {
      ++context_.report.events;
      PERDURE_GET(const Schema* stored, context_.typeOf(record.type));
      if (const Result<void> read = readEvent(*stored, record.payload); !read) {
        state_.reset();
        reportOnce(Part::Event, stored->name(),
                   fmt::format("event {}: {}", number, read.error().message), number <= start_);
      }
      reach(number);
    }
  }
  return {};
}

Result<void> ActorChecker::readEvent(const Schema& stored, std::string_view bytes) {
  const Result<StateDecoder>& decoder =
      context_.decoderFor(*type_, stored, Purpose::EventOrMessage);
  if (!decoder) return fail(decoder.error());
  if (state_ != nullptr) return readInto(state_.get(), *decoder, bytes);
  return UpgradingReader(eventTypes_, {&kind_->eventUpgrades, 1}, UpgradingReader::Drops::Apply)
      .read({decoder->reader->type, decoder->mapping}, bytes)
      .map([](const auto&) {});
}

Result<void> ActorChecker::finish() {
  ledger_.replayed();
  const bool hasWork = ledger_.outbox.size() != 0 || !ledger_.timers.all().empty();
  if (type_ == nullptr) {
    if (head_.last.events == head_.purged && !hasWork) return {};
    const char* const absent = key().kind().empty() ? "the program spawns no actor of this name"
                                                    : "the program does not host this kind";
    reportOnce(Part::Actor, {}, kind_ == nullptr ? absent : "its class is not a PersistentActor");
    return {};
  }
  beginEvents();
  PERDURE_DO(checkLedger());
  if (state_ != nullptr) runAddedChecks();
  return {};
}

Result<void> ActorChecker::checkLedger() {
  for (const auto& [name, timer] : ledger_.timers.all()) {
    ++context_.report.timers;
    PERDURE_GET(const Schema* stored, context_.typeOf(timer.type));
    const Result<void> read =
        checkReadable(context_, key(), std::make_unique<EncodedBody>(*stored, timer.payload));
    if (read) continue;
    reportOnce(Part::Timer, stored->name(),
               fmt::format("timer \"{}\": {}", name, read.error().message));
  }
  for (const Outgoing* delivery : deliveriesIn(ledger_)) {
    PERDURE_GET(const Schema* stored, context_.typeOf(delivery->type));
    checkDelivery(delivery->lane->destination(),
                  std::make_unique<EncodedBody>(*stored, delivery->payload.view()));
  }
  return {};
}

void ActorChecker::checkDelivery(Address destination, BodyPtr message) {
  ++context_.report.deliveries;
  if (!destination.peer().empty() && destination.peer() != context_.router.name()) {
    ++context_.report.deliveriesToPeers;
    return;
  }
  const std::string_view type = message->schema()->name();
  const Result<void> read = checkReadable(context_, destination.key(), std::move(message));
  if (read) return;
  reportOnce(Part::Delivery, type,
             fmt::format("a delivery to {}: {}", toString(destination), read.error().message));
}

void ActorChecker::runAddedChecks() {
  ActorCheck actor(*this);
  bool checked = false;
  for (const CheckContext::AddedCheck& added : context_.addedChecks) {
    if (added.kind != key().kind() || added.type != type_) continue;
    checked = true;
    try {
      added.check(state_.get(), actor);
    } catch (...) {
      report({.reason = "its check threw: " + describe(std::current_exception())});
    }
  }
  context_.report.replays += checked ? 1 : 0;
}

}  // namespace perdure::detail
