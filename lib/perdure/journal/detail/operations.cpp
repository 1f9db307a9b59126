#include "perdure/journal/detail/operations.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"

namespace perdure::detail {
namespace {

enum class OperationCode : std::uint8_t { IndexUpdate = 1, Purge = 2 };

template <class T>
void addInteger(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Size>
void addSizedBytes(std::string& out, std::string_view bytes) {
  addInteger(out, static_cast<Size>(bytes.size()));
  out.append(bytes);
}

template <class T>
bool takeInteger(std::string_view& bytes, T& value) {
  if (bytes.size() < sizeof value) return false;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

template <class Size>
bool takeSizedBytes(std::string_view& bytes, std::string_view& taken) {
  Size size = 0;
  if (!takeInteger(bytes, size) || size > bytes.size()) return false;
  taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return true;
}

bool takeIndexUpdate(std::string_view& bytes, IndexUpdate& update) {
  std::uint8_t count = 0;
  if (!takeSizedBytes<std::uint8_t>(bytes, update.index) || !takeInteger(bytes, count)) {
    return false;
  }
  update.keys.resize(count);
  for (std::string_view& key : update.keys) {
    if (!takeSizedBytes<std::uint8_t>(bytes, key)) return false;
  }
  return takeSizedBytes<std::uint16_t>(bytes, update.value);
}

}  // namespace

void addOperation(std::string& out, const IndexUpdate& update) {
  addInteger(out, OperationCode::IndexUpdate);
  addSizedBytes<std::uint8_t>(out, update.index);
  addInteger(out, static_cast<std::uint8_t>(update.keys.size()));
  for (const std::string_view key : update.keys) addSizedBytes<std::uint8_t>(out, key);
  addSizedBytes<std::uint16_t>(out, update.value);
}

void addOperation(std::string& out, Purge purge) {
  addInteger(out, OperationCode::Purge);
  addInteger(out, purge.upTo);
}

bool takeOperation(std::string_view& bytes, WriteOperation& operation) {
  std::string_view rest = bytes;
  OperationCode code = OperationCode::Purge;
  if (!takeInteger(rest, code)) return false;
  const bool whole =
      (code == OperationCode::Purge && takeInteger(rest, operation.emplace<Purge>().upTo)) ||
      (code == OperationCode::IndexUpdate &&
       takeIndexUpdate(rest, operation.emplace<IndexUpdate>()));
  if (whole) bytes = rest;
  return whole;
}

Result<void> checkIndexName(std::string_view index) {
  if (!index.empty() && index.size() <= maxIndexNameSize) return {};
  return fail(index.empty() ? ErrorCode::Invalid : ErrorCode::TooLarge,
              fmt::format("the name of an index has 1 to {} bytes, not {}", maxIndexNameSize,
                          index.size()));
}

Result<void> checkIndexUpdate(ActorKey actor, const IndexUpdate& update) {
  PERDURE_DO(checkIndexName(update.index));
  const auto within = [&](std::size_t size, std::size_t limit,
                          std::string_view what) -> Result<void> {
    if (size <= limit) return {};
    return fail(ErrorCode::TooLarge, fmt::format("index \"{}\": the limit on {} is {}, not {}",
                                                 printable(update.index), what, limit, size));
  };
  PERDURE_DO(within(update.keys.size(), maxIndexKeys, "the keys of one actor"));
  PERDURE_DO(within(update.value.size(), maxIndexValueSize, "the bytes of a value"));
  for (const std::string_view key : update.keys) {
    const auto zeros = static_cast<std::size_t>(std::ranges::count(key, '\0'));
    PERDURE_DO(within(key.size(), maxIndexKeySize, "the bytes of a key"));
    PERDURE_DO(within(update.index.size() + key.size() + zeros + actor.bytes().size() - 1,
                      maxIndexEntrySize,
                      "the bytes of its name, a key, and the actor's kind and id together"));
  }
  if (std::ranges::adjacent_find(update.keys, std::greater_equal()) == update.keys.end()) return {};
  return fail(ErrorCode::Invalid,
              fmt::format("index \"{}\": the keys are out of order", printable(update.index)));
}

Result<void> checkOperations(const WriteBatch& batch, const AtomicWrite& write) {
  return checkOperations(batch.keyOf(write), batch.operationsOf(write), write.expected.events,
                         write.expected.events + write.count.events);
}

Result<void> checkOperations(ActorKey actor, std::string_view operations, std::uint64_t before,
                             std::uint64_t last) {
  std::string_view rest = operations;
  std::uint64_t purged = before;
  bool possible = true;
  for (WriteOperation operation; possible && takeOperation(rest, operation);) {
    if (const auto* purge = std::get_if<Purge>(&operation)) {
      possible = purge->upTo >= purged && purge->upTo <= last;
      purged = purge->upTo;
    } else {
      PERDURE_DO(checkIndexUpdate(actor, std::get<IndexUpdate>(operation)));
    }
  }
  if (possible && rest.empty()) return {};
  return fail(ErrorCode::Invalid,
              "the operations of a write are malformed, or purge up to an event outside it");
}

}  // namespace perdure::detail
