// The types of envelope, and how the library treats each.
//
// Code that treats several types alike asks for a trait, and never compares enumerators by their
// order. So a new type needs one case in `declaredTraits`, which the compiler insists on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)

namespace perdure::detail {

enum class EnvelopeType : std::uint8_t {
  /// Complete once handled.
  Tell,
  /// Complete once it is in the mailbox.
  Send,
  /// Complete once answered.
  Ask,
  /// The same, with a KeyedBody.
  KeyedAsk,
  /// Complete once it has a Verdict.
  Delivery,
  /// Names the last delivery that the receiver may forget. Complete once that is durable.
  Release,
  Stop,
  /// Loads the actor; complete once it runs.
  Wake,
  /// Complete once the actor has ended.
  Join,
  /// Tells the uplink that a request to this remote actor has been abandoned.
  Withdrawal,
  /// A Responder's answer, on its way back to the actor whose gate it must pass.
  Reply,
  /// A timer of `startTimer` is due.
  Timer,
  /// A timer of `schedule` is due.
  DurableTimer,
  /// Calls `onUnconfirmed` or `onHeld`.
  Notice,
  /// Calls `onRejected`.
  Rejection,
  Count,
};

struct alignas(16) EnvelopeTraits {
  /// A message from outside the actor. It has a body, and counts against the mailbox's limit.
  bool takesRoom = false;
  /// A full mailbox makes it wait. One that takes room and does not wait is refused.
  bool waitsForRoom = false;
  /// Its sender waits for the answer. It is not handled once that sender has gone, and an
  /// overloaded actor refuses it.
  bool mayBeShed = false;
  /// What the handler returns is the envelope's answer, and the library stores nothing about it.
  bool isPlain = false;
  /// A persistent actor stores that it was handled, and never handles it again.
  bool needsReceipt = false;
  /// It is a TrackedEnvelope.
  bool isTracked = false;
  /// It may be addressed to a peer.
  bool reachesPeers = false;
  /// It is about the actor's end, so it does not load one that is not running.
  bool concernsEnd = false;
  /// An actor's note to itself. It ends with the incarnation, and destroying it withdraws it.
  bool isNote = false;
};

constexpr EnvelopeTraits declaredTraits(EnvelopeType type) {
  switch (type) {
    case EnvelopeType::Tell:
      return {.takesRoom = true, .isPlain = true, .reachesPeers = true};
    case EnvelopeType::Send:
      return {.takesRoom = true, .waitsForRoom = true, .isPlain = true, .reachesPeers = true};
    case EnvelopeType::Ask:
      return {.takesRoom = true,
              .waitsForRoom = true,
              .mayBeShed = true,
              .isPlain = true,
              .reachesPeers = true};
    case EnvelopeType::KeyedAsk:
      return {.takesRoom = true,
              .waitsForRoom = true,
              .mayBeShed = true,
              .needsReceipt = true,
              .reachesPeers = true};
    case EnvelopeType::Delivery:
      return {.takesRoom = true,
              .waitsForRoom = true,
              .needsReceipt = true,
              .isTracked = true,
              .reachesPeers = true};
    case EnvelopeType::Release:
      return {.isTracked = true, .reachesPeers = true};
    case EnvelopeType::Stop:
    case EnvelopeType::Join:
      return {.concernsEnd = true};
    case EnvelopeType::Timer:
    case EnvelopeType::Notice:
      return {.isNote = true};
    case EnvelopeType::DurableTimer:
    case EnvelopeType::Rejection:
      return {.needsReceipt = true, .isNote = true};
    case EnvelopeType::Wake:
    case EnvelopeType::Withdrawal:
    case EnvelopeType::Reply:
    case EnvelopeType::Count:
      break;
  }
  return {};
}

inline constexpr auto envelopeTraits = [] {
  std::array<EnvelopeTraits, static_cast<std::size_t>(EnvelopeType::Count)> table;
  for (std::size_t index = 0; index < table.size(); ++index) {
    table[index] = declaredTraits(static_cast<EnvelopeType>(index));
  }
  return table;
}();

constexpr const EnvelopeTraits& traitsOf(EnvelopeType type) {
  return envelopeTraits[static_cast<std::size_t>(type)];
}

}  // namespace perdure::detail

#pragma GCC visibility pop
