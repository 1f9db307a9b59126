#include "perdure/actor/detail/keyed_body.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include "perdure/actor/actor_ref.hpp"

namespace perdure {
namespace {

constexpr std::size_t maxIdempotencyKeySize = 255;
// These two are stored, and sent between nodes.
constexpr std::string_view keyReusedPrefix = "the idempotency key was used for another message: ";
constexpr std::string_view partlyDonePrefix = "the keyed request is partly done: ";

}  // namespace

detail::KeyedTarget::KeyedTarget(TargetPtr to, std::string_view text) : target(std::move(to)) {
  if (text.empty() || text.size() > maxIdempotencyKeySize) {
    target = Target::defective({text.empty() ? ErrorCode::Invalid : ErrorCode::TooLarge,
                                fmt::format("an idempotency key has 1 to {} bytes, not {}",
                                            maxIdempotencyKeySize, text.size())});
    return;
  }
  const XXH128_hash_t digest = XXH3_128bits(text.data(), text.size());
  key = {digest.low64, digest.high64};
}

detail::TargetPtr detail::KeyedTarget::seal(BodyPtr& message) const {
  std::string bytes;
  if (auto encoded = message->encode(bytes); !encoded) {
    return Target::defective(std::move(encoded).error());
  }
  message = std::make_unique<KeyedBody>(key, *message->schema(), bytes);
  return target;
}

Error detail::keyReused(std::string_view detail) {
  return {ErrorCode::Invalid, std::string(keyReusedPrefix).append(detail)};
}

Error detail::partlyDone(std::string_view detail) {
  return {ErrorCode::OutcomeUnknown, std::string(partlyDonePrefix).append(detail)};
}

bool isKeyReused(const Error& error) {
  return error.code == ErrorCode::Invalid && error.message.starts_with(keyReusedPrefix);
}

bool isPartlyDone(const Error& error) {
  return error.code == ErrorCode::OutcomeUnknown && error.message.starts_with(partlyDonePrefix);
}

}  // namespace perdure
