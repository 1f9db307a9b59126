#include "perdure/actor/detail/reading.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"

namespace perdure::detail {
namespace {

/// Ends a chain of upgrades that runs in a circle.
constexpr int maxUpgradeSteps = 200;

}  // namespace

void ReadingChoice::consider(const ValueType& type) {
  if (type.schema == nullptr || type.name != stored_.name()) return;
  auto mapping = mappingOf(stored_, type.schema(), purpose_);
  if (!mapping) {
    if (!refusal_) refusal_ = std::move(mapping).error();
  } else if (best_.type == nullptr || (*mapping)->fit < best_.mapping->fit) {
    best_ = {&type, *mapping};
    rival_ = nullptr;
  } else if ((*mapping)->fit == best_.mapping->fit && (*mapping)->ours != best_.mapping->ours) {
    rival_ = &type;
  }
}

Result<Reading> ReadingChoice::best() const {
  if (rival_ != nullptr) {
    return fail(ErrorCode::Invalid,
                fmt::format("{} (description {:016x}) can be read both as {} and as {}; list the "
                            "type that wrote it in Upgrades, or give the newer a PERDURE_VERSION",
                            stored_.name(), stored_.fingerprint(), cppNameOf(*best_.type),
                            cppNameOf(*rival_)));
  }
  if (best_.type != nullptr) return best_;
  if (refusal_) return fail(*refusal_);
  return fail(ErrorCode::NotFound, fmt::format("no type is stored as {}", stored_.name()));
}

bool UpgradingReader::wants(const ValueType& type) const {
  return std::ranges::find(wanted_, &type) != wanted_.end();
}

bool UpgradingReader::wantsName(std::string_view name) const {
  return !name.empty() && std::ranges::find(wanted_, name, &ValueType::name) != wanted_.end();
}

const Upgrade* UpgradingReader::usefulUpgradeOf(const ValueType& type, int depth) const {
  // Each step of a chain that is no circle takes another upgrade.
  int upgrades = 0;
  for (const UpgradeTable table : tables_) upgrades += static_cast<int>(table.size());
  if (depth >= upgrades) return nullptr;
  for (const UpgradeTable table : tables_) {
    const auto upgrade = std::ranges::find(table, &type, &Upgrade::from);
    if (upgrade == table.end()) continue;
    std::vector<const ValueType*> results;
    upgrade->listResults(results);
    const auto useful = [&](const ValueType* result) {
      return wants(*result) || wantsName(result->name) ||
             usefulUpgradeOf(*result, depth + 1) != nullptr;
    };
    if (results.empty() ? drops_ == Drops::Apply : std::ranges::any_of(results, useful)) {
      return &*upgrade;
    }
  }
  return nullptr;
}

Result<Reading> UpgradingReader::choose(const Schema& stored) const {
  ReadingChoice choice(stored, Purpose::EventOrMessage);
  for (const ValueType* type : wanted_) choice.consider(*type);
  for (const UpgradeTable table : tables_) {
    for (const Upgrade& each : table) {
      if (each.from->name == stored.name() && usefulUpgradeOf(*each.from, 0) != nullptr) {
        choice.consider(*each.from);
      }
    }
  }
  return choice.best();
}

Result<std::vector<BodyPtr>> UpgradingReader::read(const Reading& reading, std::string_view bytes,
                                                   std::string_view origin) const {
  PERDURE_GET(BodyPtr value, decodeMapped(*reading.type, *reading.mapping, bytes, origin));
  std::vector<BodyPtr> results;
  PERDURE_DO(upgrade(std::move(value), results, 0));
  return results;
}

Result<void> UpgradingReader::upgrade(BodyPtr value, std::vector<BodyPtr>& results,
                                      int depth) const {
  const ValueType& type = *value->type();
  const bool wanted = wants(type);
  const Upgrade* next = wanted ? nullptr : usefulUpgradeOf(type, 0);
  if (next == nullptr) {
    if (!wanted && wantsName(type.name)) {
      PERDURE_GET(value, asWantedNamesake(*value));
    }
    results.push_back(std::move(value));
    return {};
  }
  if (depth == maxUpgradeSteps) {
    return fail(ErrorCode::Invalid, fmt::format("the upgrades of {} never end", type.name));
  }
  std::vector<BodyPtr> parts;
  try {
    next->run(*value, parts);
  } catch (...) {
    return fail(ErrorCode::Invalid, fmt::format("the upgrade of {} threw: {}", type.name,
                                                describe(std::current_exception())));
  }
  for (BodyPtr& part : parts) PERDURE_DO(upgrade(std::move(part), results, depth + 1));
  return {};
}

// A reader may have a type of its own for a stored name, and then reads what an upgrade gives as if
// it had been stored.
Result<BodyPtr> UpgradingReader::asWantedNamesake(const Body& value) const {
  std::string bytes;
  PERDURE_DO(value.encode(bytes));
  ReadingChoice choice(*value.schema(), Purpose::EventOrMessage);
  for (const ValueType* type : wanted_) choice.consider(*type);
  PERDURE_GET(const Reading reading, choice.best());
  return decodeMapped(*reading.type, *reading.mapping, bytes);
}

Result<BodyPtr> UpgradingReader::readOne(const EncodedBody& encoded) const {
  PERDURE_GET(const Reading reading, choose(encoded.written));
  PERDURE_GET(auto results, read(reading, encoded.bytes.view(), encoded.origin.view()));
  if (results.size() == 1 && wants(*results[0]->type())) return std::move(results[0]);
  return fail(ErrorCode::Invalid,
              fmt::format("the upgrade of {} must give one message of the protocol, and gave {}",
                          encoded.written.name(),
                          results.size() == 1 ? "another type" : std::to_string(results.size())));
}

Result<void> checkTypes(std::span<const ValueType* const> present, UpgradeTable upgrades) {
  std::vector<const ValueType*> earlier;
  for (const ValueType* type : present) {
    if (type->describe == nullptr) continue;
    PERDURE_DO(SchemaBuilder::check(type->describe));
    earlier.push_back(type);
  }
  for (const Upgrade& upgrade : upgrades) {
    const ValueType& old = *upgrade.from;
    PERDURE_DO(SchemaBuilder::check(old.describe));
    for (const ValueType* other : earlier) {
      if (other == &old || &other->schema() != &old.schema()) continue;
      return fail(ErrorCode::Invalid,
                  fmt::format("{} and {} are both stored as {} with the same fields, so what is "
                              "stored could be either; give the newer a PERDURE_VERSION",
                              cppNameOf(*other), cppNameOf(old), old.name));
    }
    earlier.push_back(&old);
  }
  return {};
}

}  // namespace perdure::detail
