#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/handling.hpp"
#include "perdure/actor/detail/target.hpp"
#include "perdure/delivery/delivery_id.hpp"

namespace perdure::detail {

/// What a Record asks of the write that it is passed to.
struct Instruction {
  enum class Action : std::uint8_t {
    Event,
    // These change the ledger.
    Deliver,
    Abandon,
    Resend,
    Compensate,
    Schedule,
    Unschedule,
    // These are operations of the journal.
    Index,
    Purge,
    // These say what the write means.
    AllowWhenFull,
    KeepPending,
    MayBeLost,
    Consume,
    Reject,
  };

  struct IndexEntries {
    /// Sorted, without repeats.
    std::vector<std::string> keys;
    std::string value;
  };

  Action action;
  /// The event or the message.
  BodyPtr body{};
  TargetPtr destination{};
  RawId delivery{};
  /// A timer's key, the reason of a rejection, or the name of an index.
  std::string key{};
  Timestamp due{};
  /// Whether a Consume or a Reject is for a Responder, and its handling if it is still open.
  bool forResponder = false;
  HandlingRef responder{};
  std::unique_ptr<const IndexEntries> entries{};
  /// For a Purge.
  void (*emptyState)(void* state) = nullptr;
  bool keepsLedger = false;
};

}  // namespace perdure::detail
