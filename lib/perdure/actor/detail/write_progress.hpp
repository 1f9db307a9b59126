// What a Handling remembers of the writes made for its message. delivery/detail/exactly_once.hpp
// has the rules that turn this into a verdict.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "perdure/core/result.hpp"
#include "perdure/delivery/detail/transmission.hpp"

namespace perdure::detail {

/// Rejected or PartlyDone. A write has fixed it, whatever the handler returns.
struct FixedVerdict {
  Verdict verdict;
  std::string reason;
};

/// How far the handling of one message has got. Tickets are 0 where there is none.
struct WriteProgress {
  /// The first write of any sort.
  std::uint64_t firstWrite = 0;
  /// The first write that does not keep the message pending. It holds the receipt, if there is one.
  std::uint64_t effect = 0;
  /// The stretch of that write. Further writes in it are atomic with that one.
  std::uint64_t stretch = 0;
  std::unique_ptr<FixedVerdict> fixedVerdict;
  /// It ended early as it could have in a crash, which does not count as its own failure.
  bool cutShort = false;
};

/// A task's last write that named no Responder, while the actor had one unanswered. If the task
/// then answers through a Responder, that write is taken for the work that the answer stands for.
struct UnattributedWrite {
  std::uint64_t ticket = 0;
  std::uint64_t stretch = 0;
  /// Once the task has answered, the write counts only for further answers in this stretch.
  std::uint64_t answeredIn = 0;
};

/// Whether the code leaves open that something was stored.
inline bool mayHaveTakenEffect(ErrorCode code) {
  return code == ErrorCode::OutcomeUnknown || code == ErrorCode::TimedOut ||
         code == ErrorCode::Cancelled;
}

}  // namespace perdure::detail
