#include "perdure/journal/embedded/blocks/tables.hpp"

#include <endian.h>
#include <fmt/format.h>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/text.hpp"

namespace perdure::detail::blocks {
namespace {

std::string describeKey(std::string_view key) { return printable(key, 120); }

std::uint32_t bodyCheck(std::string_view body, std::uint32_t ofKey) {
  return static_cast<std::uint32_t>(hash(body, ofKey));
}

}  // namespace

Key& Key::add(std::string_view bytes) {
  if (bytes.size() > bytes_.size() - size_) corrupt("a key is too long");
  size_ += bytes.copy(bytes_.data() + size_, bytes.size());
  return *this;
}

Key& Key::addSized(std::string_view bytes) {
  const std::uint16_t size = htobe16(static_cast<std::uint16_t>(bytes.size()));
  return add({reinterpret_cast<const char*>(&size), sizeof size}).add(bytes);
}

Key& Key::addNumber(std::uint64_t number) {
  const std::uint64_t ordered = htobe64(number);
  return add({reinterpret_cast<const char*>(&ordered), sizeof ordered});
}

std::uint64_t numberAt(std::string_view key, std::size_t offset) {
  FieldReader fields(key);
  fields.take(offset);
  return be64toh(fields.fixed<std::uint64_t>());
}

std::uint64_t lastNumberOf(std::string_view key) {
  return numberAt(key, key.size() - sizeof(std::uint64_t));
}

std::string_view takeSized(FieldReader& key) {
  return key.take(be16toh(key.fixed<std::uint16_t>()));
}

std::uint32_t keyCheck(std::string_view key) { return static_cast<std::uint32_t>(hash(key)); }

bool keyMatches(const KeyValue& entry) {
  return entry.value.size() >= keyCheckSize &&
         load<std::uint32_t>(entry.value.data()) == keyCheck(entry.key);
}

bool bodyMatches(const KeyValue& entry) {
  if (entry.value.size() < 2 * keyCheckSize) return false;
  FieldReader fields(entry.value);
  const auto ofKey = fields.fixed<std::uint32_t>();
  const auto ofBody = fields.fixed<std::uint32_t>();
  return ofBody == bodyCheck(fields.rest(), ofKey);
}

void checkKeyOf(const KeyValue& entry) {
  if (!keyMatches(entry)) corrupt(fmt::format("the key \"{}\" is damaged", describeKey(entry.key)));
}

std::optional<KeyValue> seek(ReadTransaction& view, std::string_view key) {
  const auto next = view.atOrAfter(key);
  if (next) checkKeyOf(*next);
  if (next && next->key == key) return next;
  const auto previous = view.before(key);
  if (previous) checkKeyOf(*previous);
  if ((next && next->key < key) || (previous && previous->key >= key)) {
    corrupt(fmt::format("the keys around \"{}\" are out of order", describeKey(key)));
  }
  return next;
}

std::optional<KeyValue> seekWithin(ReadTransaction& view, std::string_view prefix,
                                   std::string_view key) {
  const auto entry = seek(view, key);
  return entry && entry->key.starts_with(prefix) ? entry : std::nullopt;
}

std::string_view bodyOf(const KeyValue& entry) {
  if (!bodyMatches(entry)) {
    corrupt(fmt::format("the value of \"{}\" fails its checksum", describeKey(entry.key)));
  }
  return entry.value.substr(2 * keyCheckSize);
}

std::optional<std::string_view> find(ReadTransaction& view, std::string_view key) {
  const auto entry = seek(view, key);
  if (!entry || entry->key != key) return std::nullopt;
  return bodyOf(*entry);
}

void Editor::begin() {
  invariant(transaction_ == nullptr, "a write transaction ends before the next begins");
  transaction_ = &store_.beginWrite();
  written_ = 0;
  changed_ = false;
}

std::optional<std::uint64_t> Editor::commit() {
  std::optional<std::uint64_t> used;
  if (changed_) used = transaction_->commit();
  abort();
  return used;
}

void Editor::abort() noexcept {
  if (transaction_ != nullptr) std::exchange(transaction_, nullptr)->abort();
}

void Editor::put(std::string_view key, std::string_view body) {
  const std::uint32_t ofKey = keyCheck(key);
  value_.clear();
  addFixed(value_, ofKey);
  addFixed(value_, bodyCheck(body, ofKey));
  putWhole(key, value_.append(body), false);
}

void Editor::putWhole(std::string_view key, std::string_view value, bool last) {
  changed_ = true;
  written_ += key.size() + value.size();
  if (last) {
    transaction_->append(key, value);
  } else {
    transaction_->put(key, value);
  }
}

void Editor::erase(std::string_view key) {
  changed_ = true;
  transaction_->erase(key);
}

}  // namespace perdure::detail::blocks
