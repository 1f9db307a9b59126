#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/delivery/detail/ledger.hpp"
#include "perdure/persistence/detail/alarm.hpp"
#include "perdure/persistence/detail/courier.hpp"

namespace perdure::detail {

class Draft;

/// Keeps one incarnation's ledger: each change is made in memory and appended to the open batch,
/// where the cell then seals it into a write. An actor that never delivers or is delivered to has
/// none.
class Bookkeeper : public Pooled {
 public:
  Bookkeeper(DurableCell& cell, std::uint64_t lastRecord);

  /// The ledger has been replayed.
  void recovered();
  /// Nothing more is sent or written.
  void halt();

  Result<void> checkLimits(const Draft& draft);

  /// Begins every write: the settlements and releases that were not worth a write of their own.
  void writePutOff();
  /// Writes that a delivery, a timer or a rejection has been handled.
  void consume(const Envelope& request);
  void reject(const RawId& id, std::string_view reason);
  /// Writes the draft's records, as part of the write with that ticket.
  void carryOut(const Draft& draft, std::uint64_t ticket);

  /// It was not consumed.
  void retry(const Envelope& request);
  void release(const RawId& upTo);

  /// Whether this incarnation drew it.
  bool ownsToken(const Token& token) const { return lastId_.token == token; }

  Ledger ledger;
  Courier courier;
  Alarm alarm;

 private:
  std::string& frames() const;
  RawId nextId();
  void writeReleases();
  void unschedule(std::string_view key);

  DurableCell& cell_;
  RawId lastId_;
  std::vector<RawId, PoolAllocator<RawId>> releases_;
  MemberTimer<Bookkeeper, &Bookkeeper::writeReleases> releaseTimer_{*this};
};

}  // namespace perdure::detail
