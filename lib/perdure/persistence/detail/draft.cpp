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

}  // namespace

Result<void> Draft::prepare(std::span<const WritePart> parts, const StateType& state,
                            WriteBatch& batch) {
  batch_ = &batch;
  start_ = batch.frames.events.size();
  events_.clear();
  records_.clear();
  payloads_.clear();
  if (payloads_.capacity() > payloadBytesKept) payloads_.shrink_to_fit();
  tagged_ = addsRecords_ = allowedWhenFull_ = false;
  try {
    for (const WritePart& part : parts) {
      if (part.type != nullptr) PERDURE_DO(addEvent(*part.type, part.event));
      for (const Record& record : part.records) PERDURE_DO(addRecord(record, state));
    }
    return {};
  } catch (...) {
    return fail(ErrorCode::Invalid,
                "cannot encode an event: " + describe(std::current_exception()));
  }
}

Result<void> Draft::checkSize(const Schema& schema, std::size_t size) const {
  if (size > maxRecordSize) [[unlikely]] {
    return fail(ErrorCode::TooLarge,
                fmt::format("this {} takes {} bytes, and the limit of a record is {} MiB",
                            schema.name(), size, maxRecordSize >> 20));
  }
  if (batch_->frames.events.size() - start_ + payloads_.size() > maxWriteSize) [[unlikely]] {
    return fail(ErrorCode::TooLarge,
                fmt::format("the limit of one write is {} MiB: split it", maxWriteSize >> 20));
  }
  return {};
}

Result<void> Draft::addEvent(const EventType& type, const void* value) {
  const Schema& schema = type.value->schema();
  std::string& frames = batch_->frames.events;
  const std::size_t start = beginRecord(frames, schema.fingerprint());
  type.value->encode(value, frames);
  PERDURE_DO(checkSize(schema, frames.size() - start - recordHeaderSize));
  if (type.tags == nullptr) {
    endRecord(frames, start);
  } else {
    PERDURE_DO(endTagged(type, value, start));
  }
  batch_->addType(schema);
  events_.push_back({&type, value});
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

[[gnu::noinline]] Result<void> Draft::addRecord(const Record& record, const StateType& state) {
  using Action = Instruction::Action;
  const Instruction* instruction = RecordAccess::instruction(record);
  if (instruction == nullptr) return fail(ErrorCode::Invalid, "this Record has been moved from");
  const Body* body = instruction->body.get();

  if (instruction->action == Action::AllowWhenFull) {
    allowedWhenFull_ = true;
    return {};
  }
  if (instruction->action == Action::Event) {
    const auto type = std::ranges::find(state.events, body->type(), &EventType::value);
    if (type != state.events.end()) return addEvent(*type, body->value());
    return fail(ErrorCode::Invalid, fmt::format("{} is not in State::Events", body->type()->name));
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
