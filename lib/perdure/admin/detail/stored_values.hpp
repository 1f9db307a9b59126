// What the files behind stored.hpp share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "perdure/admin/detail/catalog.hpp"
#include "perdure/admin/detail/stored.hpp"
#include "perdure/delivery/detail/outbox.hpp"
#include "perdure/journal/detail/journal.hpp"
#include "perdure/runtime/clock.hpp"

namespace perdure::admin::stored {

using detail::Head;
using detail::Journal;

Result<std::shared_ptr<Journal>> journalOf(System& system);

/// Whether the stored bytes are to blame, so that the rest of a page can do without them.
inline bool isDamage(const Error& error) {
  return error.code == ErrorCode::Corrupt || error.code == ErrorCode::Invalid;
}

/// An actor that has stored something.
struct Found {
  std::shared_ptr<Journal> journal;
  std::string key;
  Head head;
};
/// NotFound for any other.
Task<Result<Found>> findActor(System& system, std::string_view kind, std::string_view id);

/// A stored value whose description has still to be read.
struct RawValue {
  RawValue() = default;
  RawValue(std::uint64_t fingerprint, std::string_view payload, std::size_t limit)
      : type(fingerprint), size(payload.size()), bytes(size <= limit ? payload : "") {}

  std::uint64_t type = 0;
  std::size_t size = 0;
  /// Empty if it is too large to show.
  std::string bytes;
};

AnyValue omitted(std::string_view type, std::size_t size, std::string_view why);
/// As `shown`, but also an Omitted if the bytes do not fit their description.
AnyValue shownIfSound(const detail::Schema& type, std::string_view bytes, std::size_t limit);

/// Reads each description once. It fails only where the journal is away.
class Descriptions {
 public:
  explicit Descriptions(Journal& journal) : journal_(journal) {}

  Task<Result<AnyValue>> show(const RawValue& value);
  /// Empty if its description is damaged.
  Task<Result<std::string>> nameOf(std::uint64_t type);

 private:
  Task<Result<const detail::Schema*>> find(std::uint64_t type);

  Journal& journal_;
  std::unordered_map<std::uint64_t, Result<const detail::Schema*>> known_;
};

/// All but its message. `generation` is the store's.
DeliveryView viewOfStored(const detail::Outgoing& delivery, std::uint64_t generation);
DeliveryState stateOfStored(const detail::Outgoing& delivery, std::uint64_t generation);
/// Empty unless a delivery in that state waits for a decision.
std::optional<Trouble> holdIn(DeliveryState state);

/// Listing the kinds in a store holds its writer up (`console`), and they seldom change.
inline constexpr Duration storeLookLife = std::chrono::seconds(30);

template <class T>
struct Look {
  bool isFresh() const { return taken && monotonicNow() - *taken < storeLookLife; }
  void set(T seen) {
    value = std::move(seen);
    taken = monotonicNow();
  }

  T value{};
  std::optional<std::chrono::steady_clock::time_point> taken{};
};

struct StuckScans;
struct KnownBrokers;
/// What is too costly to read for each page.
struct Kept {
  std::shared_ptr<StuckScans> stuck;
  std::shared_ptr<KnownBrokers> brokers;
  Look<std::vector<KindView>> kinds;
  Look<std::vector<Stuck>> unhostedWork;
};
/// On the first scheduler.
std::shared_ptr<Kept> keptBy(System& system);

}  // namespace perdure::admin::stored
