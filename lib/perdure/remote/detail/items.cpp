#include "perdure/remote/detail/items.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/schema_table.hpp"

namespace perdure::detail {
namespace {

constexpr std::size_t maxDescriptions = 4096;
constexpr std::size_t maxDescriptionBytes = std::size_t{2} << 20U;
/// The largest buffer for encoding that a connection keeps. Messages beyond it allocate each time.
constexpr std::size_t scratchKept = std::size_t{1} << 20U;

/// A body may outlive its connection and its system, so its schema has to last. The table is apart
/// from the journal's, so that no peer can keep a store from being read.
SchemaTable& schemasOfPeers() {
  static auto* const table = new SchemaTable(std::size_t{64} << 20U);
  return *table;
}

}  // namespace

Result<void> DescriptionBudget::spend(std::string_view description) {
  if (count_ == maxDescriptions || bytes_ + description.size() > maxDescriptionBytes) {
    return fail(ErrorCode::Full,
                fmt::format("one connection carries at most {} types, described in {} bytes",
                            maxDescriptions, maxDescriptionBytes));
  }
  ++count_;
  bytes_ += description.size();
  return {};
}

Result<std::uint32_t> ItemWriter::numberOf(const Schema& schema) {
  if (&schema == lastSchema_) return lastNumber_;
  auto place = numbers_.find(&schema);
  if (place == numbers_.end()) {
    PERDURE_DO(budget_.spend(schema.description()));
    start(Item::Describe).bytes(schema.description());
    place = numbers_.emplace(&schema, static_cast<std::uint32_t>(numbers_.size())).first;
  }
  lastSchema_ = &schema;
  return lastNumber_ = place->second;
}

Result<Payload> ItemWriter::prepare(const Body& body) {
  Payload payload;
  if (body.type() == nullptr) {
    payload.bytes = static_cast<const EncodedBody&>(body).bytes.view();
  } else {
    if (scratch_.capacity() > scratchKept) std::string().swap(scratch_);
    scratch_.clear();
    PERDURE_DO(body.encode(scratch_));
    payload.bytes = scratch_;
  }
  const Schema& schema = *body.schema();
  if (payload.bytes.size() > maxRemoteMessageSize) {
    return fail(ErrorCode::TooLarge,
                fmt::format("{} has {} bytes, over the limit of {} between nodes", schema.name(),
                            payload.bytes.size(), maxRemoteMessageSize));
  }
  PERDURE_GET(payload.type, numberOf(schema));
  return payload;
}

void BodyReader::readDescription(WireReader& in) {
  const std::string_view description = in.delimited();
  if (const auto spent = budget_.spend(description); !spent) malformed(spent.error().message);
  types_.push_back(schemasOfPeers().intern(description));
}

Payload BodyReader::readPayload(WireReader& in) const {
  const std::uint64_t type = in.varint();
  if (type >= types_.size()) malformed("a type is used before it is described");
  return {static_cast<std::uint32_t>(type), in.delimited()};
}

Result<BodyPtr> BodyReader::bodyOf(const Payload& payload, std::string_view origin) const {
  const Result<const Schema*>& schema = types_[payload.type];
  if (!schema) {
    return fail(schema.error().code,
                "the description of its type cannot be used: " + schema.error().message);
  }
  return std::make_unique<EncodedBody>(**schema, payload.bytes, origin);
}

}  // namespace perdure::detail
