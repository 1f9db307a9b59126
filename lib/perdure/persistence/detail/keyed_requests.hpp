// The asks with an idempotency key, from the mailbox to their answer.
//
// A keyed request is consumed once, by the rules of delivery/detail/exactly_once.hpp, and its key
// is the receipt. Two things set it apart from a delivery.
//
// Its answer has to be stored too, and in the same atomic write. But most handlers make their
// answer after `co_await persist`. So that await lets the task *run ahead*: it goes on at once,
// within its stretch, and the answer replaces the receipt in the open batch. Output still waits in
// the gate, and other effects wait as runtime/detail/catch_up.hpp says. If the task really waits
// before it answers, the receipt is stored alone, and the answer follows in a write of its own.
//
// And telling whether it is new may take a read. The request stays at the front of the mailbox
// meanwhile, so it keeps its order, and a restart or a move keeps it like any other.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "perdure/actor/detail/handling.hpp"
#include "perdure/persistence/detail/key_keeper.hpp"

namespace perdure::detail {

/// An actor that has no keys, and has not been sent one, has none. A Handling has the key of its
/// request as the token of `delivery`.
class KeyedRequests : public Pooled {
 public:
  KeyedRequests(DurableCell& cell, Ledger& ledger) : cell_(cell), keeper_(cell, ledger) {}
  KeyedRequests(const KeyedRequests&) = delete;
  KeyedRequests& operator=(const KeyedRequests&) = delete;
  ~KeyedRequests();

  /// Whether the request at the front of the mailbox can be taken. If not, the cell is run again.
  bool prepare(const Envelope& request);
  /// True if the request is new, and is to be handled. Otherwise this has taken it over.
  bool admit(Envelope& request);
  /// Appends the receipt to the write being made.
  void consume(const Handling& served);
  /// Stores the answer if it is final, and gives it to the repeats that wait.
  void conclude(Handling& handling, Envelope& request);

  /// Whether the running task goes on at once, though it awaits this write.
  bool runsAhead(const WriteWait& wait);
  /// As for any `persist`, no message is taken until a write that was run ahead of is decided.
  bool holdsMessages() const;
  /// The write being made purges the actor.
  void purged();
  void halt() { keeper_.halt(); }

 private:
  struct Running {
    MessagePrint message;
    /// Its receipt, if its number is not 0.
    KeyKeeper::Appended receipt;
    List<Envelope> repeats;
    std::size_t repeatCount = 0;
  };

  void await(Running& first, Envelope& repeat);
  void answer(Envelope& request, Answer answer);
  /// Puts the answer in `record`, or else turns it into an error. Gives the type of a reply.
  const Schema* describe(Answer& answer, KeyRecord& record, std::string& buffer);
  void store(const Running& running, const KeyRecord& record, const Schema* replyType);

  DurableCell& cell_;
  KeyKeeper keeper_;
  std::map<Token, Running, std::less<>, PoolAllocator<std::pair<const Token, Running>>> running_;
  std::uint64_t heldUntil_ = 0;
};

}  // namespace perdure::detail
