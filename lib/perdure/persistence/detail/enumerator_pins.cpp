#include "perdure/persistence/detail/enumerator_pins.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {
namespace {

// Pins share the journal's table of peers' stores, under keys that begin with '/', as no peer's
// name does. Values there are short, so a description is kept in pieces under its own fingerprint,
// and the key of the unnamed description leads to them once they are all there.
constexpr std::size_t pinPieceSize = 500;

std::string keyOfPin(const Schema& stored) { return fmt::format("/{:016x}", stored.fingerprint()); }

/// Empty if there is none.
Task<Result<std::string>> pinnedAt(Journal& journal, std::string key) {
  return journal.pinPeerStore(std::move(key), {}, false);
}

/// Null if there is none.
Task<Result<const Schema*>> loadPin(Journal& journal, const Schema& stored) {
  PERDURE_TRY(const std::string prefix, co_await pinnedAt(journal, keyOfPin(stored)));
  if (prefix.empty()) co_return nullptr;
  std::string description;
  for (std::size_t size = pinPieceSize; size == pinPieceSize;) {
    auto reading = pinnedAt(journal, fmt::format("{}/{}", prefix, description.size()));
    PERDURE_TRY(const std::string piece, co_await reading);
    description += piece;
    size = piece.size();
  }
  co_return Schema::intern(description);
}

Task<Result<const Schema*>> savePin(Journal& journal, const Mapping& mapping) {
  std::vector<TypeNode> types(mapping.stored->types().begin(), mapping.stored->types().end());
  for (const auto& [stored, ours] : mapping.unnamedEnums) {
    types[stored].enumerators = mapping.ours->types()[ours].enumerators;
  }
  const std::string description = Schema::descriptionOf(types);
  PERDURE_TRY(const Schema* named, Schema::intern(description));
  const std::string prefix = fmt::format("/{:016x}", named->fingerprint());
  for (std::size_t at = 0; at <= description.size(); at += pinPieceSize) {
    auto saving = journal.pinPeerStore(fmt::format("{}/{}", prefix, at),
                                       description.substr(at, pinPieceSize), true);
    PERDURE_CHECK(co_await saving);
  }
  auto saving = journal.pinPeerStore(keyOfPin(*mapping.stored), prefix, true);
  PERDURE_CHECK(co_await saving);
  co_return named;
}

bool hasUnnamedEnum(const Schema& schema) {
  return std::ranges::any_of(schema.types(), [](const TypeNode& type) {
    return type.kind == TypeKind::Enum && type.enumerators.empty();
  });
}

}  // namespace

Result<const Schema*> EnumeratorPins::named(const Stored& pins, const Schema& stored) {
  const auto prefix = pins.find(keyOfPin(stored));
  if (prefix == pins.end() || prefix->second.empty()) return &stored;
  std::string description;
  for (std::size_t size = pinPieceSize; size == pinPieceSize;) {
    const auto piece = pins.find(fmt::format("{}/{}", prefix->second, description.size()));
    if (piece == pins.end()) break;
    description += piece->second;
    size = piece->second.size();
  }
  return Schema::intern(description);
}

Task<Result<Reading>> EnumeratorPins::read(Journal& journal, const Schema& stored,
                                           const Choose& choose) {
  const Result<Reading> reading = choose(stored);
  const bool settled = reading ? reading->mapping->unnamedEnums.empty()
                               : reading.error().code == ErrorCode::NotFound;
  if (settled || !hasUnnamedEnum(stored)) co_return reading;
  if (const auto known = named_.find(stored.fingerprint()); known != named_.end()) {
    co_return choose(*known->second);
  }
  PERDURE_TRY(const Schema* named, co_await loadPin(journal, stored));
  if (named == nullptr) {
    if (!reading) co_return reading;
    PERDURE_TRY(named, co_await savePin(journal, *reading->mapping));
  }
  named_.emplace(stored.fingerprint(), named);
  co_return choose(*named);
}

}  // namespace perdure::detail
