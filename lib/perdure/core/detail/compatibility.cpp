// The rules of change: which differences between two descriptions are safe.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/schema.hpp"

namespace perdure::detail {
namespace {

enum class Growth { Allowed, Refused };

std::optional<std::size_t> positionOf(const TypeNode& record, const std::string& field) {
  const auto found = std::ranges::find(record.fields, field);
  if (found == record.fields.end()) return std::nullopt;
  return found - record.fields.begin();
}

/// Walks two descriptions side by side. It keeps a queue, because two recursive types can take
/// more steps to meet again than a stack has room for.
class Comparison {
 public:
  Comparison(const Schema& stored, const Schema& ours, Growth growth)
      : name_(stored.name()), stored_(stored.types()), ours_(ours.types()), growth_(growth) {}

  Result<void> run() {
    for (enqueue(0, 0, {}); !queue_.empty(); queue_.pop_front()) {
      PERDURE_DO(compare(queue_.front()));
    }
    return {};
  }

 private:
  /// The stored field that a type belongs to.
  struct Place {
    const TypeNode* record = nullptr;
    std::size_t field = 0;
  };
  struct Step {
    const TypeNode& stored;
    const TypeNode& ours;
    Place place;
  };

  void enqueue(std::uint32_t stored, std::uint32_t ours, Place place) {
    if (seen_.emplace(stored, ours).second) queue_.push_back({stored_[stored], ours_[ours], place});
  }

  Result<void> compare(const Step& step) {
    const auto& [stored, ours, place] = step;
    if (stored.kind != ours.kind || stored.name != ours.name || stored.size != ours.size ||
        stored.per != ours.per) {
      return retyped(step);
    }
    if (stored.kind == TypeKind::Record) return compareRecords(stored, ours);
    const bool mayGrow = stored.kind == TypeKind::Variant && growth_ == Growth::Allowed;
    if (stored.parts.size() > ours.parts.size() ||
        (stored.parts.size() < ours.parts.size() && !mayGrow)) {
      return retyped(step);
    }
    for (std::size_t i = 0; i < stored.parts.size(); ++i) {
      if (mayGrow && ours_[ours.parts[i]].kind == TypeKind::Retired) continue;
      enqueue(stored.parts[i], ours.parts[i], place);
    }
    return {};
  }

  Result<void> compareRecords(const TypeNode& stored, const TypeNode& ours) {
    for (std::size_t i = 0; i < stored.fields.size(); ++i) {
      PERDURE_DO(compareField(stored, ours, i));
    }
    if (growth_ == Growth::Refused && ours.fields.size() > stored.fields.size()) {
      return refuse({&ours, stored.fields.size()}, "is not stored");
    }
    return {};
  }

  Result<void> compareField(const TypeNode& stored, const TypeNode& ours, std::size_t index) {
    const Place place{&stored, index};
    const auto& storedType = stored_[stored.parts[index]];
    const bool retiring = growth_ == Growth::Allowed && index < ours.fields.size() &&
                          ours_[ours.parts[index]].kind == TypeKind::Retired;
    // A new name is a rename only if neither name is found at another position. The name of a
    // retired field may be given to a new one, if the type shows that it is new.
    if (const auto now = positionOf(ours, stored.fields[index]); now && *now != index) {
      if (!retiring || spell(stored_, storedType) == spell(ours_, ours_[ours.parts[*now]])) {
        return moved(place, *now);
      }
    }
    if (index >= ours.fields.size()) {
      return refuse(place, "is unknown here; keep a Retired in the place of a removed field");
    }
    if (retiring) return {};
    if (const auto was = positionOf(stored, ours.fields[index]); was && *was != index) {
      return moved({&stored, *was}, index);
    }
    enqueue(stored.parts[index], ours.parts[index], place);
    return {};
  }

  Result<void> moved(Place place, std::size_t now) const {
    return refuse(place, fmt::format("has moved from position {} to {}; append new fields, and "
                                     "keep a Retired in the place of a removed one",
                                     place.field + 1, now + 1));
  }

  Result<void> retyped(const Step& step) const {
    return refuse(step.place, fmt::format("is stored with {} where this program has {}",
                                          spell(stored_, step.stored), spell(ours_, step.ours)));
  }

  Result<void> refuse(Place place, std::string_view why) const {
    const auto subject = place.record == nullptr
                             ? std::string("it")
                             : fmt::format("field '{}' of {}", place.record->fields[place.field],
                                           place.record->name);
    return fail(ErrorCode::Invalid, fmt::format("{} has changed: {} {}", name_, subject, why));
  }

  std::string_view name_;
  TypeNodes stored_;
  TypeNodes ours_;
  Growth growth_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen_;
  std::deque<Step> queue_;
};

Result<void> check(const Schema& stored, const Schema& ours, Growth growth,
                   std::atomic<const Schema*>& passed) {
  // Relaxed: the pointer is only compared.
  if (&stored == &ours || passed.load(std::memory_order_relaxed) == &ours) return {};
  PERDURE_DO(Comparison(stored, ours, growth).run());
  passed.store(&ours, std::memory_order_relaxed);
  return {};
}

}  // namespace

Result<void> checkReadable(const Schema& stored, const Schema& ours) {
  return check(stored, ours, Growth::Allowed, stored.readableAs_);
}

Result<void> checkMatches(const Schema& stored, const Schema& ours) {
  return check(stored, ours, Growth::Refused, stored.matches_);
}

}  // namespace perdure::detail
