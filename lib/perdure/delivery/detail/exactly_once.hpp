// The rules by which a delivery, a durable timer or a rejection takes effect exactly once.
//
// The problem: a sender repeats a message until it hears a verdict, and the receiver may crash at
// any point. So the receiver must store that it has *consumed* the message, its *receipt*, in the
// same atomic write as the message's effect. Storing the receipt after the handler would repeat the
// effect after a crash, and storing it before would lose the effect.
//
// The method: the receipt goes into the handler's first write that is not marked `keepPending`.
// Further writes join that atomic write until the handler waits. A write after that wait would be
// lost in a crash, though the receipt says that the message is done. So such a handler is ruled
// *partly done* on every run, and the mistake shows before the first crash does.
//
// Each `decide` below is one moment in a message's life: it arrives, its handler writes, its
// handler ends. They are pure. Inbox gathers the facts for the first; Consumer does so for the
// others and carries them out. Consumer also has two rules of its own: which writes count for a
// message that a Responder answers, and that a rejection by `onRejected` counts as another error.
// tests/persistence/exactly_once_test.cpp has the tables.
#pragma once

#include <cstdint>
#include <optional>

#include "perdure/delivery/detail/transmission.hpp"

namespace perdure::detail {

/// A transmission has left the mailbox.
struct Arrived {
  /// Its sender has since moved to another node, and released from there.
  bool fenced = false;
  /// An earlier copy is being handled.
  bool inProgress = false;
  /// Set if it has been consumed already: Confirmed, Rejected or PartlyDone.
  std::optional<Verdict> earlier{};
  /// It names an earlier delivery on its lane, and that one has not been consumed.
  bool predecessorMissing = false;
};

/// The verdict to answer with, or none if the message is new and is to be handled.
constexpr std::optional<Verdict> decide(const Arrived& message) {
  if (message.fenced) return Verdict::Failed;
  if (message.inProgress) return Verdict::InProgress;
  if (message.earlier) return message.earlier;
  if (message.predecessorMissing) return Verdict::Deferred;
  return std::nullopt;
}

/// A write is being made for a message. Asks come here too, since their answer depends on it.
struct Wrote {
  /// Where an earlier write for this message has taken effect, if one has.
  enum class EarlierEffect : std::uint8_t { None, SinceLastWait, BeforeAWait };

  bool needsReceipt = false;
  EarlierEffect earlierEffect = EarlierEffect::None;
  /// An earlier write has rejected the message, or made it partly done.
  bool verdictFixed = false;
  /// It has no events and no records.
  bool empty = false;
  /// The marks that the user gave it.
  bool keepsPending = false;
  bool mayBeLost = false;
  bool rejects = false;
};

/// What a write is to the message that it is made for.
enum class WriteRole : std::uint8_t {
  /// It stores nothing and says nothing.
  None,
  /// It is stored, but the message's verdict does not rest on it.
  Aside,
  /// The message takes effect in it. It takes the receipt, if the message needs one.
  Effect,
  /// It is atomic with the Effect.
  PartOfEffect,
  /// A crash could lose it and keep the Effect, so the message is partly done.
  TooLate,
};

constexpr WriteRole decide(const Wrote& write) {
  // An empty write still consumes a message that needs a receipt, unless it keeps it pending.
  if (write.empty && !write.rejects && (!write.needsReceipt || write.keepsPending)) {
    return WriteRole::None;
  }
  if (write.earlierEffect == Wrote::EarlierEffect::None) {
    return write.keepsPending && !write.rejects ? WriteRole::Aside : WriteRole::Effect;
  }
  if (write.earlierEffect == Wrote::EarlierEffect::SinceLastWait) return WriteRole::PartOfEffect;
  if (write.rejects) return WriteRole::TooLate;
  if (write.mayBeLost || write.empty) return WriteRole::Aside;
  // The handler of an ask may write as often as it likes, unless it has said that it rejects.
  return write.needsReceipt || write.verdictFixed ? WriteRole::TooLate : WriteRole::Aside;
}

/// The handler of a message that needs a receipt has given its answer.
struct Ended {
  enum class Answer : std::uint8_t { Success, Rejection, OtherError };

  Answer answer = Answer::Success;
  /// One of its writes was the Effect, so the receipt is stored.
  bool consumed = false;
  /// Rejected or PartlyDone, if a write has fixed that.
  std::optional<Verdict> fixed{};
  /// A failed write, an abort or the refusal of a write that may be lost has ended the handler.
  /// Each counts as a crash, and not as the handler's own failure.
  bool cutShort = false;
  /// False once the actor is stopping or a write of its has failed.
  bool canStore = true;
};

struct Conclusion {
  enum class Action : std::uint8_t {
    None,
    /// Store the receipt, with the reason if it is rejected.
    Consume,
    /// Leave it unconsumed, to be handled again after a back-off.
    Retry,
    /// Store that it is partly done.
    RecordPartlyDone,
  };

  Verdict verdict;
  Action action;
  bool operator==(const Conclusion&) const = default;
};

constexpr Conclusion decide(const Ended& handler) {
  using Action = Conclusion::Action;
  if (handler.consumed) {
    if (handler.fixed) return {*handler.fixed, Action::None};
    if (handler.answer == Ended::Answer::Success || handler.cutShort) {
      return {Verdict::Confirmed, Action::None};
    }
    return {Verdict::PartlyDone, Action::RecordPartlyDone};
  }
  if (!handler.canStore) return {Verdict::Failed, Action::None};
  if (handler.answer == Ended::Answer::OtherError) return {Verdict::Failed, Action::Retry};
  const bool rejected = handler.answer == Ended::Answer::Rejection;
  return {rejected ? Verdict::Rejected : Verdict::Confirmed, Action::Consume};
}

}  // namespace perdure::detail
