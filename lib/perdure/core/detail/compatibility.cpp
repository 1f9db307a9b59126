#include "perdure/core/detail/compatibility.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {
namespace {

std::optional<std::size_t> positionOf(const TypeNode& record, const std::string& field) {
  const auto found = std::ranges::find(record.fields, field);
  if (found == record.fields.end()) return std::nullopt;
  return found - record.fields.begin();
}

/// Walks two descriptions side by side. It keeps a queue, because two recursive types can take
/// more steps to meet again than a stack has room for.
class Comparison {
 public:
  Comparison(const Schema& stored, const Schema& ours, Purpose purpose)
      : name_(stored.name()),
        stored_(stored.types()),
        ours_(ours.types()),
        purpose_(purpose),
        mapping_{.stored = &stored, .ours = &ours} {}

  Result<Mapping> run() {
    if (mapping_.stored->description() == mapping_.ours->description()) return std::move(mapping_);
    mapping_.fit = Fit::SameFields;
    for (enqueue(0, 0, {}); !queue_.empty(); queue_.pop_front()) {
      PERDURE_DO(compare(queue_.front()));
    }
    return std::move(mapping_);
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
    if (stored.kind == TypeKind::Enum) PERDURE_DO(compareEnums(step));
    const bool mayGrow = stored.kind == TypeKind::Variant && purpose_ != Purpose::Snapshot;
    if (stored.parts.size() != ours.parts.size()) {
      const bool newer = stored.parts.size() > ours.parts.size();
      if (!mayGrow || (newer && purpose_ != Purpose::Reply)) return retyped(step);
      mapping_.fit = Fit::Evolved;
      mapping_.transcodes = mapping_.transcodes || newer;
    }
    for (std::size_t i = 0; i < std::min(stored.parts.size(), ours.parts.size()); ++i) {
      if (mayGrow && ours_[ours.parts[i]].kind == TypeKind::Retired) {
        if (stored_[stored.parts[i]].kind != TypeKind::Retired) mapping_.fit = Fit::Evolved;
      } else {
        enqueue(stored.parts[i], ours.parts[i], place);
      }
    }
    return {};
  }

  Result<void> compareEnums(const Step& step) {
    const auto& [stored, ours, place] = step;
    const std::pair positions(static_cast<std::uint32_t>(&stored - stored_.data()),
                              static_cast<std::uint32_t>(&ours - ours_.data()));
    if (stored.enumerators.empty()) {
      if (!ours.enumerators.empty()) mapping_.unnamedEnums.insert(positions);
      return {};
    }
    if (ours.enumerators.empty()) {
      return refuse(place, "is stored with enumerators, and this program's enum shows none");
    }
    EnumMap map(stored, ours);
    if (map.identical()) return {};
    if (!map.complete()) mapping_.fit = std::max(mapping_.fit, Fit::FewerEnumerators);
    mapping_.transcodes = true;
    mapping_.enums.emplace(positions, std::move(map));
    return {};
  }

  Result<void> compareRecords(const TypeNode& stored, const TypeNode& ours) {
    if (stored.version != ours.version) {
      return fail(ErrorCode::Invalid,
                  fmt::format("{} has changed: {} is stored at version {}, and this program has {}",
                              name_, &stored == stored_.data() ? "it" : stored.name, stored.version,
                              ours.version));
    }
    for (std::size_t i = 0; i < stored.fields.size(); ++i) {
      PERDURE_DO(compareField(stored, ours, i));
    }
    if (purpose_ == Purpose::Snapshot && ours.fields.size() > stored.fields.size()) {
      return refuse({&ours, stored.fields.size()}, "is not stored");
    }
    if (ours.fields.size() != stored.fields.size()) mapping_.fit = Fit::Evolved;
    return {};
  }

  Result<void> compareField(const TypeNode& stored, const TypeNode& ours, std::size_t index) {
    const Place place{&stored, index};
    const auto& storedType = stored_[stored.parts[index]];
    const bool wasRetired = storedType.kind == TypeKind::Retired;
    const bool retiring = (purpose_ != Purpose::Snapshot || wasRetired) &&
                          index < ours.fields.size() &&
                          ours_[ours.parts[index]].kind == TypeKind::Retired;
    // The name of a retired field may be given to a new one, if the type shows that it is new.
    if (const auto now = positionOf(ours, stored.fields[index]); now && *now != index) {
      if (!retiring || spell(stored_, storedType) == spell(ours_, ours_[ours.parts[*now]])) {
        return moved(place, *now);
      }
    }
    if (index >= ours.fields.size()) {
      if (purpose_ == Purpose::Reply) {
        mapping_.transcodes = true;
        return {};
      }
      return refuse(place, "is unknown here; keep a Retired in the place of a removed field");
    }
    if (retiring) {
      if (!wasRetired) mapping_.fit = Fit::Evolved;
      return {};
    }
    if (const auto was = positionOf(stored, ours.fields[index]); was && *was != index) {
      return moved({&stored, *was}, index);
    }
    if (stored.fields[index] != ours.fields[index] && !wasRetired) {
      if (!isRenamed(stored, stored.fields[index], ours, ours.fields[index])) {
        return refuse(place, fmt::format("has given way to '{1}'; if that is only a new name, "
                                         "declare PERDURE_RENAMED({0} -> {1}), and else upgrade it",
                                         stored.fields[index], ours.fields[index]));
      }
      mapping_.fit = Fit::Evolved;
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
  Purpose purpose_;
  Mapping mapping_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen_;
  std::deque<Step> queue_;
};

}  // namespace

const KnownMapping& KnownMapping::of(const Schema& stored, const Schema& ours, Purpose purpose) {
  // Acquire and release publish an entry whole. Two threads may both add the same one.
  const KnownMapping* first = stored.mappings_.load(std::memory_order_acquire);
  for (const KnownMapping* known = first; known != nullptr; known = known->next) {
    if (known->ours == &ours && known->purpose == purpose) return *known;
  }
  auto* const added =
      new KnownMapping{&ours, purpose, Comparison(stored, ours, purpose).run(), first};
  while (!stored.mappings_.compare_exchange_weak(added->next, added, std::memory_order_acq_rel)) {
  }
  return *added;
}

Result<const Mapping*> mappingOf(const Schema& stored, const Schema& ours, Purpose purpose) {
  const Result<Mapping>& mapping = KnownMapping::of(stored, ours, purpose).mapping;
  if (!mapping) return fail(mapping.error());
  return &*mapping;
}

}  // namespace perdure::detail
