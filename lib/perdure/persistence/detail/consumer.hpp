// Carries out, for a persistent actor, the decisions of delivery/detail/exactly_once.hpp. Read that
// file first.
//
// The writes of one *stretch*, in which a task does not wait, become one write of the journal. The
// write that takes a message's receipt begins such a stretch.
//
// A write that an answer through a Responder may later claim is remembered as its task's
// UnattributedWrite. It begins a stretch too, so that the receipt can still join it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "perdure/actor/detail/handling.hpp"
#include "perdure/persistence/detail/draft.hpp"

namespace perdure::detail {

class DurableCell;

/// Its state lies in the Handlings and the ledger, so make one for each call.
class Consumer {
 public:
  explicit Consumer(DurableCell& cell) : cell_(cell) {}

  /// `task`, which may be null, is making this write. Notes what it does for each message that it
  /// is for, and appends their receipts to it.
  void writing(Handling* task, const Draft& draft);
  /// The user's `apply` has thrown on this write, which is therefore not made.
  void applyThrew(Handling& served, const Draft& draft, std::string_view why);
  /// `task` is about to give `answer` for `served` through its Responder.
  void responding(Handling& task, Handling& served, const Answer& answer);
  /// A request that needs a receipt has its answer. Sets its verdict.
  void conclude(Handling& handling, Envelope& request);
  /// Stores what the last incarnation found to be partly done, but could not write.
  void storeLeftovers();

 private:
  /// Gives the mark of the running task's stretch, beginning one if need be.
  std::uint64_t enterStretch();
  void writingFor(Handling& served, const Draft& draft, const std::string* rejection);
  void writingForResponders(Handling* task, const Draft& draft);
  void consumeAlone(Handling& handling, const Envelope& request, Verdict verdict);
  /// The caller seals the record into a write, if the cell is storing.
  void rulePartlyDone(Handling& served, std::string_view why);
  void storePartlyDone(Handling& served, std::string_view why);
  void logFailure(const Handling& handling, const Error& error, bool retried) const;

  DurableCell& cell_;
};

}  // namespace perdure::detail
