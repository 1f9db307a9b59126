#include "perdure/persistence/detail/draft.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/records.hpp"

namespace perdure::detail {
namespace {

/// What the ledger puts before a message: an id, a time, a type, and an address or a key.
constexpr std::size_t ledgerOverhead = 1024;
/// A draft keeps its buffer for the next write, unless it has grown past this (`large-events`).
constexpr std::size_t payloadBytesKept = std::size_t{1} << 20;

Result<void> tidyTags(std::vector<std::string>& tags, const Schema& schema) {
  std::ranges::sort(tags);
  tags.erase(std::ranges::unique(tags).begin(), tags.end());
  const auto misfit = [](const std::string& tag) { return tag.empty() || tag.size() > maxTagSize; };
  if (tags.size() <= maxTagsPerRecord && std::ranges::none_of(tags, misfit)) return {};
  return fail(tags.front().empty() ? ErrorCode::Invalid : ErrorCode::TooLarge,
              fmt::format("an event has up to {} tags of 1 to {} bytes, unlike this {}",
                          maxTagsPerRecord, maxTagSize, schema.name()));
}

/// A record of this size has broken its own limit, or else that of its write.
[[gnu::cold, gnu::noinline]] Result<void> tooLarge(const Schema& schema, std::size_t size) {
  if (size > maxRecordSize) {
    return fail(ErrorCode::TooLarge,
                fmt::format("this {} takes {} bytes, and the limit of a record is {} MiB",
                            schema.name(), size, maxRecordSize >> 20));
  }
  return fail(ErrorCode::TooLarge,
              fmt::format("the limit of one write is {} MiB: split it", Draft::maxWriteSize >> 20));
}

/// Whether it only says what the write means, and is not stored itself.
bool isMeaning(Instruction::Action action) {
  using Action = Instruction::Action;
  switch (action) {
    case Action::AllowWhenFull:
    case Action::KeepPending:
    case Action::MayBeLost:
    case Action::Consume:
    case Action::Reject:
      return true;
    case Action::Event:
    case Action::Deliver:
    case Action::Abandon:
    case Action::Resend:
    case Action::Compensate:
    case Action::Schedule:
    case Action::Unschedule:
    case Action::Index:
    case Action::Purge:
      break;
  }
  return false;
}

}  // namespace

Result<void> Draft::prepare(std::span<const WritePart> parts, const StateType& state,
                            WriteBatch& batch) {
  batch_ = &batch;
  start_ = batch.frames.events.size();
  events_.clear();
  records_.clear();
  operations_.clear();
  responders_.clear();
  rejection_ = nullptr;
  payloads_.clear();
  if (payloads_.capacity() > payloadBytesKept) payloads_.shrink_to_fit();
  tagged_ = addsRecords_ = allowedWhenFull_ = keepsPending_ = mayBeLost_ = false;
  try {
    for (const WritePart& part : parts) {
      if (part.type != nullptr) PERDURE_DO(addEvent(*part.type, part.event, part.applyStored));
      for (const Record& record : part.records) PERDURE_DO(addRecord(record, state));
    }
    if (keepsPending_ && (rejection_ != nullptr || mayBeLost_)) [[unlikely]] {
      return fail(ErrorCode::Invalid, "keepPending() contradicts reject() and mayBeLost()");
    }
    return {};
  } catch (...) {
    return fail(ErrorCode::Invalid,
                "cannot encode an event: " + describe(std::current_exception()));
  }
}

bool Draft::marksMayBeLost(std::span<const WritePart> parts) {
  return std::ranges::any_of(parts, [](const WritePart& part) {
    return std::ranges::any_of(part.records, [](const Record& record) {
      const Instruction* instruction = RecordAccess::instruction(record);
      return instruction != nullptr && instruction->action == Instruction::Action::MayBeLost;
    });
  });
}

void Draft::apply(void* state) {
  if (!operations_.empty()) [[unlikely]] {
    operations_.apply(state);
  }
  for (const PendingEvent& event : events_) {
    if (event.applyStored == nullptr) {
      event.type->apply(state, event.value);
      continue;
    }
    const char* bytes = batch_->frames.events.data() + event.payload.offset;
    event.applyStored(state, {bytes, event.payload.size}, decoded_);
    if (event.payload.size > payloadBytesKept) decoded_.reset();
  }
}

Result<void> Draft::checkSize(const Schema& schema, std::size_t size) const {
  if (size <= maxRecordSize && bytes() <= maxWriteSize) return {};
  return tooLarge(schema, size);
}

Result<void> Draft::addEvent(const EventType& type, const void* value, ApplyStored applyStored) {
  const Schema& schema = type.value->schema();
  std::string& frames = batch_->frames.events;
  const std::size_t start = beginRecord(frames, schema.fingerprint());
  type.value->encode(value, frames);
  const Extent payload{start + recordHeaderSize, frames.size() - start - recordHeaderSize};
  PERDURE_DO(checkSize(schema, payload.size));
  if (type.tags == nullptr) {
    endRecord(frames, start);
  } else {
    PERDURE_DO(endTagged(type, value, start));
  }
  batch_->addType(schema);
  events_.push_back({&type, value, applyStored, payload});
  return {};
}

[[gnu::noinline]] Result<void> Draft::endTagged(const EventType& type, const void* value,
                                                std::size_t start) {
  std::vector<std::string> tags = type.tags(value);
  PERDURE_DO(tidyTags(tags, type.value->schema()));
  endRecord(batch_->frames.events, start, tags);
  tagged_ = tagged_ || !tags.empty();
  return {};
}

Result<void> Draft::addMeaning(const Instruction& instruction) {
  using Action = Instruction::Action;
  allowedWhenFull_ = allowedWhenFull_ || instruction.action == Action::AllowWhenFull;
  keepsPending_ = keepsPending_ || instruction.action == Action::KeepPending;
  mayBeLost_ = mayBeLost_ || instruction.action == Action::MayBeLost;
  if (!instruction.forResponder) {
    if (instruction.action == Action::Reject) rejection_ = &instruction.key;
    return {};
  }
  const Handling* handling = instruction.responder.get();
  if (handling == nullptr || handling->cell == nullptr || handling->request == nullptr) {
    return fail(ErrorCode::Invalid,
                "it names a Responder that has answered, was moved from, or is not this actor's");
  }
  responders_.push_back(&instruction);
  return {};
}

void Draft::addOperation(const Instruction& instruction) {
  operations_.add(instruction);
  if (instruction.action == Instruction::Action::Purge) {
    allowedWhenFull_ = true;
  } else if (!instruction.entries->keys.empty()) {
    addsRecords_ = true;
  }
}

[[gnu::noinline]] Result<void> Draft::addRecord(const Record& record, const StateType& state) {
  using Action = Instruction::Action;
  const Instruction* instruction = RecordAccess::instruction(record);
  if (instruction == nullptr) return fail(ErrorCode::Invalid, "this Record has been moved from");
  const Body* body = instruction->body.get();

  if (isMeaning(instruction->action)) return addMeaning(*instruction);
  if (instruction->action == Action::Event) {
    const auto type = std::ranges::find(state.events, body->type(), &EventType::value);
    if (type != state.events.end()) return addEvent(*type, body->value(), nullptr);
    return fail(ErrorCode::Invalid, fmt::format("{} is not in State::Events", body->type()->name));
  }
  if (instruction->action == Action::Index || instruction->action == Action::Purge) {
    addOperation(*instruction);
    return {};
  }
  if (instruction->key.size() > maxTimerKeySize) {
    return fail(ErrorCode::TooLarge, fmt::format("a timer's key has up to {} bytes, not {}",
                                                 maxTimerKeySize, instruction->key.size()));
  }
  if (instruction->action == Action::Deliver) {
    if (const Error* defect = defectOf(instruction->destination)) {
      return fail(defect->code, "cannot deliver: " + defect->message);
    }
  }
  PendingRecord pending{instruction, nullptr, {payloads_.size(), 0}};
  if (body != nullptr) {
    PERDURE_DO(body->encode(payloads_));
    pending.schema = body->schema();
    pending.payload.size = payloads_.size() - pending.payload.offset;
    PERDURE_DO(checkSize(*pending.schema, pending.payload.size + ledgerOverhead));
    batch_->addType(*pending.schema);
    addsRecords_ = true;
  }
  records_.push_back(pending);
  return {};
}

}  // namespace perdure::detail
