// Decides how stored bytes are read.
//
// A program may have several types with one stored name: the present one, and old ones that it
// upgrades. An old description can fit more than one of them, and they need not agree on what its
// numbers mean. So nothing takes the first type that fits. Events, snapshots, queries, timers and
// deliveries all ask a ReadingChoice, which takes the closest type and refuses a tie.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/actor/detail/upgrade.hpp"
#include "perdure/core/detail/compatibility.hpp"

namespace perdure::detail {

struct Reading {
  const ValueType* type = nullptr;
  const Mapping* mapping = nullptr;
};

class ReadingChoice {
 public:
  ReadingChoice(const Schema& stored, Purpose purpose) : stored_(stored), purpose_(purpose) {}

  /// Of two types with one description, the first stands for both.
  void consider(const ValueType& type);

  /// NotFound if no type has the stored name, which callers put in their own words. Invalid if none
  /// fits, with the reason of the first, or if two fit equally well, naming both.
  Result<Reading> best() const;

 private:
  const Schema& stored_;
  Purpose purpose_;
  Reading best_;
  const ValueType* rival_ = nullptr;
  std::optional<Error> refusal_;
};

/// Reads stored values as the types that someone wants, through upgrades where they lead there.
class UpgradingReader {
 public:
  /// Whether an upgrade that returns void applies. A stored event may be dropped; a message may
  /// not.
  enum class Drops { Apply, Ignore };

  /// It keeps both spans. Where two tables upgrade one type, the first counts.
  UpgradingReader(std::span<const ValueType* const> wanted, std::span<const UpgradeTable> tables,
                  Drops drops)
      : wanted_(wanted), tables_(tables), drops_(drops) {}

  /// As `ReadingChoice::best`.
  Result<Reading> choose(const Schema& stored) const;

  /// What the bytes become. An upgrade may give other types beside the wanted ones.
  Result<std::vector<BodyPtr>> read(const Reading& reading, std::string_view bytes,
                                    std::string_view origin = {}) const;

  /// Chooses and reads, for a message: Invalid unless it becomes one wanted value.
  Result<BodyPtr> readOne(const EncodedBody& encoded) const;

 private:
  bool wants(const ValueType& type) const;
  bool wantsName(std::string_view name) const;
  /// Null unless `type` has an upgrade that may lead to something wanted.
  const Upgrade* usefulUpgradeOf(const ValueType& type, int depth) const;
  Result<void> upgrade(BodyPtr value, std::vector<BodyPtr>& results, int depth) const;
  Result<BodyPtr> asWantedNamesake(const Body& value) const;

  std::span<const ValueType* const> wanted_;
  std::span<const UpgradeTable> tables_;
  Drops drops_;
};

/// Invalid, naming the type, if one of these cannot be stored, or has the very description of one
/// that is upgraded: nothing could then tell old values from new ones.
Result<void> checkTypes(std::span<const ValueType* const> present, UpgradeTable upgrades);

}  // namespace perdure::detail
