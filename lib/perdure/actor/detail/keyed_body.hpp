// The message of an ask that has an idempotency key.
#pragma once

#include <string_view>

#include "perdure/actor/detail/envelope.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

/// The body of every KeyedAsk. It is encoded even within one process, since the receiver compares
/// the bytes with those that first came under the key.
class KeyedBody final : public EncodedBody {
 public:
  KeyedBody(const Token& digest, const Schema& schema, std::string_view encoded,
            std::string_view originPeer = {})
      : EncodedBody(schema, encoded, originPeer), key(digest) {}

  /// The envelope has not been handled yet.
  static const KeyedBody& of(const Envelope& envelope) {
    invariant(envelope.type == Envelope::Type::KeyedAsk && envelope.body != nullptr,
              "only a KeyedAsk has a key");
    return static_cast<const KeyedBody&>(*envelope.body);
  }

  /// XXH3-128 of the user's key, which is itself neither sent nor stored.
  const Token key;
};

/// Where to send keyed messages, and under which key. Its target is defective if the key is bad.
struct KeyedTarget {
  KeyedTarget(TargetPtr to, std::string_view text);

  /// Replaces `message` with its KeyedBody, and gives the target to send that to. The target is
  /// defective if the message cannot be encoded.
  TargetPtr seal(BodyPtr& message) const;

  TargetPtr target;
  Token key{};
};

/// The errors that `isKeyReused` and `isPartlyDone` recognise, also when they come from a peer.
Error keyReused(std::string_view detail);
Error partlyDone(std::string_view detail);

}  // namespace perdure::detail

#pragma GCC visibility pop
