#pragma once

#include <cstdint>
#include <string>

#include "perdure/actor/detail/envelope.hpp"

namespace perdure::detail {

/// What it takes to record that a consumed message was only partly done. A delivery's sender still
/// has it, so its id is enough. A timer or a rejection is gone from the ledger once it is consumed,
/// and comes back as a held delivery from this copy.
struct Consumed {
  /// Delivery, DurableTimer or Rejection.
  Envelope::Type what = Envelope::Type::Delivery;
  RawId id;
  /// A timer's key, or the bytes of a rejected delivery's Address.
  std::string place{};
  std::uint64_t type = 0;
  Timestamp created{};
  std::string payload{};
  /// The number of the ledger's last record once a timer or a rejection was consumed.
  std::uint64_t ledgerRecords = 0;
};

/// An actor's note to itself about a timer or a delivery.
struct LedgerNote final : Envelope {
  LedgerNote(Type what, TargetPtr self, const RawId& id)
      : Envelope(what, std::move(self)), subject{.what = what, .id = id} {}

  /// At first only its id and key are set. The rest is filled in when the note is handled.
  Consumed subject;
  /// Which of the actor's functions a Notice or a Rejection calls.
  enum class Hook : std::uint8_t { Unconfirmed, Rejected, Held } hook = Hook::Unconfirmed;
};

/// A record that a message was partly done, until its write is durable.
struct PartlyDone {
  Consumed message;
  std::string reason;
  std::uint64_t ticket = 0;
};

}  // namespace perdure::detail
