#include "perdure/journal/embedded/blocks/mended_store.hpp"

#include <algorithm>
#include <deque>
#include <span>

namespace perdure::detail::blocks {
namespace {

/// More entries than any page of the store holds.
constexpr std::size_t windowMargin = 4096;
/// A page of a tag fits.
constexpr std::size_t largestMendedValue = 2048;

bool isAmong(char table, std::initializer_list<Table> tables) {
  return std::ranges::find(tables, static_cast<Table>(table)) != tables.end();
}

/// A missing entry of these tables is noticed where it is needed, or is never needed.
bool absenceShows(char table) {
  return isAmong(table, {Table::IndexEntries, Table::Marks, Table::Pieces, Table::Snapshots,
                         Table::Wakes, Table::Blocks});
}

bool canBeHidden(char table) {
  return isAmong(table, {Table::BranchPoints, Table::Types, Table::PurgePoints, Table::IndexUpdates,
                         Table::Bookmarks, Table::TagPages});
}

/// Leaves `bytes` as they were unless flipping one bit makes them `right`.
template <class F>
bool flipUntil(std::span<char> bytes, const F& right) {
  for (char& byte : bytes) {
    const char stored = byte;
    for (int bit = 0; bit < 8; ++bit) {
      byte = static_cast<char>(stored ^ (1 << bit));
      if (right()) return true;
    }
    byte = stored;
  }
  return false;
}

[[noreturn]] void keyIsPastMending() {
  corrupt("a key is so damaged that nothing tells what is lost with it");
}

}  // namespace

class MendedStore::View final : public ReadTransaction {
 public:
  explicit View(const MendedStore& store) : store_(store), near_(store.nearDamage_) {}

  std::uint64_t version() const override { return store_.view_->version(); }
  std::optional<std::string_view> get(std::string_view key) override {
    const auto entry = atOrAfter(key);
    return entry && entry->key == key ? std::optional(entry->value) : std::nullopt;
  }
  std::optional<KeyValue> atOrAfter(std::string_view key) override {
    if (!store_.isNearDamage(key)) return store_.view_->atOrAfter(key);
    const auto found = near_.lower_bound(key);
    if (found == near_.end()) return std::nullopt;
    return KeyValue{found->first, found->second};
  }
  std::optional<KeyValue> before(std::string_view key) override {
    if (!store_.isNearDamage(key) || store_.windows_.contains(key)) {
      return store_.view_->before(key);
    }
    auto found = near_.lower_bound(key);
    if (found == near_.begin()) return std::nullopt;
    --found;
    return KeyValue{found->first, found->second};
  }

 private:
  const MendedStore& store_;
  const decltype(nearDamage_)& near_;
};

MendedStore::MendedStore(std::shared_ptr<KeyValueStore> store)
    : store_(std::move(store)), view_(store_->beginRead()) {
  // The sound entries since the last window, and how many more the open one takes.
  std::deque<KeyValue> recent;
  std::size_t toTake = 0;
  std::string* windowEnd = nullptr;
  char table = 0;
  bool keyLost = false;
  for (auto entry = view_->atOrAfter({"\0", 1}); entry; entry = view_->next(*entry)) {
    if (!isSound(*entry)) {
      if (recent.size() == windowMargin || windowEnd == nullptr) {
        windowEnd = &windows_[recent.size() == windowMargin ? std::string(recent[0].key) : ""];
      }
      for (const KeyValue& near : std::exchange(recent, {})) {
        nearDamage_.emplace(near.key, near.value);
      }
      toTake = windowMargin;
      keyLost |= !mend(*entry);
      continue;
    }
    // Only its neighbours say which table a lost key was of.
    const bool sameTable = table == entry->key.front();
    table = entry->key.front();
    if (std::exchange(keyLost, false) && !(sameTable && absenceShows(table))) keyIsPastMending();
    if (toTake != 0) {
      nearDamage_.emplace(entry->key, entry->value);
      if (--toTake == 0) *windowEnd = entry->key;
      continue;
    }
    if (recent.size() == windowMargin) recent.pop_front();
    recent.push_back(*entry);
  }
  if (keyLost) keyIsPastMending();
  if (toTake != 0) windowEnd->assign(sizeof(Key), '\xff');
}

bool MendedStore::isSound(const KeyValue& entry) {
  if (!keyMatches(entry)) return false;
  if (entry.key.front() != static_cast<char>(Table::Blocks)) return bodyMatches(entry);
  return unlessDamaged([&] { directory_.read(lastNumberOf(entry.key), entry.value); }) &&
         !directory_.repaired();
}

bool MendedStore::mend(const KeyValue& damaged) {
  auto entry = std::make_unique<Entry>(Entry{std::string(damaged.key), std::string(damaged.value)});
  const auto keyIsRight = [&] { return keyMatches({entry->key, entry->value}); };
  const std::span<char> check(entry->value.data(), std::min(keyCheckSize, entry->value.size()));
  if (!keyIsRight() && !flipUntil(check, keyIsRight) && !flipUntil(entry->key, keyIsRight)) {
    return false;
  }
  if (isSound({entry->key, entry->value}) || mendValue(*entry)) {
    nearDamage_[entry->key] = entry->value;
    mended_.push_back(std::move(entry));
  } else if (canBeHidden(entry->key.front())) {
    hidden_.push_back(entry->key);
  } else {
    nearDamage_[entry->key] = damaged.value;
  }
  return true;
}

bool MendedStore::mendValue(Entry& entry) {
  const char table = entry.key.front();
  if (table != static_cast<char>(Table::Blocks)) {
    return !isAmong(table, {Table::Snapshots, Table::Pieces}) &&
           entry.value.size() <= largestMendedValue &&
           flipUntil(std::span(entry.value).subspan(keyCheckSize),
                     [&] { return bodyMatches({entry.key, entry.value}); });
  }
  if (!unlessDamaged([&] { directory_.read(lastNumberOf(entry.key), entry.value); })) return false;
  entry.value = directory_.repairedBlock();
  return true;
}

bool MendedStore::isNearDamage(std::string_view key) const {
  const auto after = windows_.upper_bound(key);
  return after != windows_.begin() && key <= std::prev(after)->second;
}

std::unique_ptr<ReadTransaction> MendedStore::beginRead() { return std::make_unique<View>(*this); }

WriteTransaction& MendedStore::beginWrite() {
  throw StoreFailure(ErrorCode::Invalid, "it is open for reading only");
}

}  // namespace perdure::detail::blocks
