// The tables that share the one sorted map, and the checksums that guard their keys and values.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "perdure/journal/embedded/blocks/bytes.hpp"
#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::blocks {

/// The first byte of a key. Blocks come last, so that a new one is above every other key.
enum class Table : char {
  Format = 'a',
  BranchPoints = 'b',
  State = 'c',
  Types = 'd',
  PurgePoints = 'e',
  TagEnds = 'g',
  Heads = 'h',
  IndexEntries = 'i',
  IndexUpdates = 'j',
  PeerStores = 'k',
  LogMark = 'l',
  Marks = 'm',
  Pieces = 'p',
  Bookmarks = 'r',
  Snapshots = 's',
  TagPages = 't',
  Loose = 'u',
  Wakes = 'w',
  Blocks = 'z',
};

/// A key, built without allocating.
class Key {
 public:
  explicit Key(Table table) { bytes_[0] = static_cast<char>(table); }
  /// A copy of a stored key.
  explicit Key(std::string_view whole) : size_(0) { add(whole); }

  Key& add(std::string_view bytes);
  /// With its size in front, so that more can follow.
  Key& addSized(std::string_view bytes);
  /// Big-endian, so that numbers sort.
  Key& addNumber(std::uint64_t number);
  /// Makes it the least key above what it was.
  Key& successor() { return add({"\0", 1}); }

  operator std::string_view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 511> bytes_;
  std::size_t size_ = 1;
};

/// The number that `Key::addNumber` put at `offset`, and the one that it put last.
std::uint64_t numberAt(std::string_view key, std::size_t offset);
std::uint64_t lastNumberOf(std::string_view key);
/// What `Key::addSized` put next.
std::string_view takeSized(FieldReader& key);

/// Every value starts with this checksum of its key.
std::uint32_t keyCheck(std::string_view key);
inline constexpr std::size_t keyCheckSize = sizeof(std::uint32_t);

/// Whether they match their checksums. A block has no body.
bool keyMatches(const KeyValue& entry);
bool bodyMatches(const KeyValue& entry);

/// Throws if the key of `entry` is damaged.
void checkKeyOf(const KeyValue& entry);

/// The first entry at or after `key`. A damaged key could hide the one that is wanted, so unless
/// that is found, the keys on both sides of the gap are checked.
std::optional<KeyValue> seek(ReadTransaction& view, std::string_view key);
/// The same, but only an entry that starts with `prefix`.
std::optional<KeyValue> seekWithin(ReadTransaction& view, std::string_view prefix,
                                   std::string_view key);

/// What `Editor::put` was given, checked.
std::string_view bodyOf(const KeyValue& entry);
std::optional<std::string_view> find(ReadTransaction& view, std::string_view key);

/// Calls `visit` with each entry that starts with `prefix`, from `from` on, while it returns true.
template <class F>
void scan(ReadTransaction& view, std::string_view prefix, Key from, F visit) {
  while (const auto entry = seekWithin(view, prefix, from)) {
    from = Key(entry->key);
    from.successor();
    if (!visit(*entry)) return;
  }
}

/// Calls `visit` with each entry that starts with `prefix`.
template <class F>
void scanAll(ReadTransaction& view, const Key& prefix, F visit) {
  scan(view, prefix, prefix, [&](const KeyValue& entry) {
    visit(entry);
    return true;
  });
}

/// How much a backup, an import or the start of a generation puts in one commit. LMDB holds that
/// much in memory, and less takes more commits. No benchmark covers it.
inline constexpr std::uint64_t bulkCommitBytes = std::uint64_t{8} << 20;

/// Makes the changes of one write transaction after another.
class Editor {
 public:
  explicit Editor(KeyValueStore& store) : store_(store) {}
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;
  ~Editor() { abort(); }

  void begin();
  /// Gives the bytes in use. If nothing changed, it touches no disk and gives nothing.
  std::optional<std::uint64_t> commit();
  void abort() noexcept;

  /// Sees the changes made so far.
  ReadTransaction& view() { return *transaction_; }
  /// The size of all that was put since `begin`.
  std::uint64_t written() const { return written_; }

  void put(std::string_view key, std::string_view body);
  /// For a value that has its checksums already. `last` says that no key is above it.
  void putWhole(std::string_view key, std::string_view value, bool last);
  void erase(std::string_view key);

 private:
  KeyValueStore& store_;
  WriteTransaction* transaction_ = nullptr;
  std::string value_;
  std::uint64_t written_ = 0;
  bool changed_ = false;
};

}  // namespace perdure::detail::blocks
