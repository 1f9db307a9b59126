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
// A Responder lets another task do the message's work, and that task may write before it is known
// which message it will answer. Its answer then *claims* its last write. The receipt is atomic with
// that write if the task has not waited since, and otherwise the message is partly done.
//
// Each `decide` below is one moment in a message's life: it arrives, a task writes, a task answers
// through its Responder, its handler ends. They are pure. Inbox gathers the facts for the first;
// Consumer does so for the others and carries them out. tests/persistence/exactly_once_test.cpp has
// the tables.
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

/// A task is making a write while its actor has a Responder that has not answered.
struct WroteBesideResponder {
  /// It has `consume` or `reject` for some Responder, and so has said what it is for.
  bool namesResponder = false;
  /// As in Wrote.
  bool empty = false;
  bool keepsPending = false;
  bool mayBeLost = false;
};

/// Whether a later answer of that task may claim the write.
constexpr bool decide(const WroteBesideResponder& write) {
  return !write.namesResponder && !write.empty && !write.keepsPending && !write.mayBeLost;
}

/// A task is answering a message through its Responder. Asks come here too.
struct Responded {
  enum class By : std::uint8_t {
    /// The handler of this message or of another.
    Handler,
    /// A background task that was given no Responder, and so has no message of its own.
    Worker,
    OtherTask,
  };
  /// The task's last write that may be claimed, if it made one after the message's handler began.
  enum class Write : std::uint8_t { None, SinceLastWait, BeforeAWait };
  /// Whether the message has an Effect already, and if so whether it is atomic with that write.
  enum class Effect : std::uint8_t { None, WithTheWrite, Apart };

  bool needsReceipt = false;
  By by = By::Handler;
  Write write = Write::None;
  Effect effect = Effect::None;
  /// The answer is a rejection.
  bool rejects = false;
  /// As in Ended.
  bool canStore = true;
};

/// What the answer makes of the task's write.
enum class Claim : std::uint8_t {
  /// The write was not for this message, or is counted already.
  None,
  /// It is the Effect, and no receipt is stored.
  Effect,
  /// It is the Effect, and the receipt joins it.
  EffectWithReceipt,
  /// It is the Effect, but the receipt is too late to join it, so the message is partly done.
  EffectBeforeReceipt,
  /// Another write has the receipt and this one is not atomic with it, so the message is partly
  /// done.
  BesideEffect,
};

constexpr Claim decide(const Responded& answer) {
  if (answer.write == Responded::Write::None) return Claim::None;
  if (answer.effect != Responded::Effect::None) {
    // Any task but a worker may have made the write for its own message.
    const bool apart =
        answer.by == Responded::By::Worker && answer.effect == Responded::Effect::Apart;
    return apart && answer.needsReceipt ? Claim::BesideEffect : Claim::None;
  }
  // A handler that only turns another message down has made its write for its own.
  if (answer.rejects && answer.by == Responded::By::Handler) return Claim::None;
  if (!answer.needsReceipt || !answer.canStore) return Claim::Effect;
  return answer.write == Responded::Write::SinceLastWait ? Claim::EffectWithReceipt
                                                         : Claim::EffectBeforeReceipt;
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
  /// The handler is `onRejected`.
  bool compensates = false;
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
  const bool rejected = handler.answer == Ended::Answer::Rejection;
  // Nobody would hear a rejection by `onRejected`, and the compensation would be lost.
  if (handler.answer == Ended::Answer::OtherError || (rejected && handler.compensates)) {
    return {Verdict::Failed, Action::Retry};
  }
  return {rejected ? Verdict::Rejected : Verdict::Confirmed, Action::Consume};
}

}  // namespace perdure::detail
