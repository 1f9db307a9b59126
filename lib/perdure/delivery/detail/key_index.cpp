#include "perdure/delivery/detail/key_index.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

namespace perdure::detail {
namespace {

/// The open table takes half as many keys as the segments have, within these bounds. Larger
/// segments mean fewer filters to check (`http/persist`), but more to read after a load.
constexpr std::size_t fewestKeysToSeal = 1024;
constexpr std::size_t mostKeysToSeal = 65'536;
/// Loading the open table reads the replies too, and whatever else lies between its keys.
constexpr std::size_t mostBytesToSeal = std::size_t{64} << 20U;
constexpr std::uint64_t mostRecordsToSeal = 262'144;

/// One key in about 6,000 passes a filter that it is not in.
constexpr std::size_t filterBytesPerKey = 3;
constexpr std::size_t keysPerPage = 512;

/// An entry of a page: the low half of the hash, and the record as an offset from the first.
struct PageEntry {
  std::uint32_t check;
  std::uint32_t offset;
};

/// The high half of a hash picks its block and its page.
std::size_t placeAmong(std::uint64_t hash, std::uint64_t count) {
  return ((hash >> 32U) * count) >> 32U;
}

template <class T>
std::string_view asBytes(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

}  // namespace

std::vector<std::uint64_t> KeyIndex::Page::recordsOf(std::uint64_t hash,
                                                     std::string_view entries) const {
  std::vector<std::uint64_t> records;
  for (PageEntry entry{}; entries.size() >= sizeof entry; entries.remove_prefix(sizeof entry)) {
    std::memcpy(&entry, entries.data(), sizeof entry);
    if (entry.check == static_cast<std::uint32_t>(hash)) records.push_back(base + entry.offset);
  }
  std::ranges::sort(records, std::greater());
  return records;
}

KeyIndex::Block KeyIndex::bitsOf(std::uint64_t hash) {
  // The odd number nearest to 2^64 over the golden ratio, which stirs every bit into the high ones.
  std::uint64_t stirred = hash * 0x9e37'79b9'7f4a'7c15U;
  Block bits;
  for (std::uint32_t& word : bits.words) {
    word = 1U << (stirred >> 59U);
    stirred <<= 5U;
  }
  return bits;
}

bool KeyIndex::Segment::mayHold(std::uint64_t hash, const Block& bits) const {
  const Block& block = filter[placeAmong(hash, filter.size())];
  std::uint32_t missing = 0;
  for (std::size_t index = 0; index < bits.words.size(); ++index) {
    missing |= bits.words[index] & ~block.words[index];
  }
  return missing == 0;
}

std::size_t KeyIndex::homeOf(std::uint64_t hash) const {
  return (hash * multiplier_) >> (64 - std::countr_zero(slots_.size()));
}

void KeyIndex::insert(Slot entry) {
  std::size_t slot = homeOf(entry.hash);
  while (slots_[slot].record != 0) slot = after(slot);
  slots_[slot] = entry;
}

void KeyIndex::add(std::uint64_t hash, std::uint64_t record, std::size_t bytes) {
  if (openKeys_ == 0) firstOpen_ = record;
  openBytes_ += bytes;
  if (2 * ++openKeys_ > slots_.size()) {
    std::vector<Slot> old(std::max<std::size_t>(4, 2 * slots_.size()));
    old.swap(slots_);
    for (const Slot& entry : old) {
      if (entry.record != 0) insert(entry);
    }
  }
  insert({hash, record});
}

std::optional<std::uint64_t> KeyIndex::loadSegment(std::uint64_t record, LedgerReader& reader) {
  Segment segment;
  const std::uint64_t previous = reader.varint();
  segment.firstKey = reader.varint();
  segment.lastKey = reader.varint();
  segment.pages = reader.varint();
  const std::string_view filter = reader.rest();
  if (!reader.ok() || filter.empty() || filter.size() % sizeof(Block) != 0 || previous >= record ||
      segment.pages == 0 || segment.pages >= record) {
    return std::nullopt;
  }
  segment.firstPage = record - segment.pages;
  segment.filter.resize(filter.size() / sizeof(Block));
  std::memcpy(segment.filter.data(), filter.data(), filter.size());
  blocks_ += segment.filter.size();
  segments_.push_back(std::move(segment));
  return previous;
}

bool KeyIndex::mayHold(std::uint64_t hash) const {
  if (!slots_.empty()) {
    for (std::size_t slot = homeOf(hash); slots_[slot].record != 0; slot = after(slot)) {
      if (slots_[slot].hash == hash) return true;
    }
  }
  const Block bits = bitsOf(hash);
  // No early exit, so that the cache misses overlap.
  std::size_t passed = 0;
  for (const Segment& segment : segments_) passed += segment.mayHold(hash, bits) ? 1 : 0;
  return passed != 0;
}

std::vector<std::uint64_t> KeyIndex::openRecordsOf(std::uint64_t hash) const {
  std::vector<std::uint64_t> records;
  if (slots_.empty()) return records;
  for (std::size_t slot = homeOf(hash); slots_[slot].record != 0; slot = after(slot)) {
    if (slots_[slot].hash == hash) records.push_back(slots_[slot].record);
  }
  std::ranges::sort(records, std::greater());
  return records;
}

std::vector<KeyIndex::Page> KeyIndex::pagesOf(std::uint64_t hash) const {
  const Block bits = bitsOf(hash);
  std::vector<Page> pages;
  for (const Segment& segment : segments_) {
    if (!segment.mayHold(hash, bits)) continue;
    pages.push_back({segment.firstPage + placeAmong(hash, segment.pages), segment.firstKey});
  }
  return pages;
}

bool KeyIndex::isDueToSeal(std::uint64_t record) const {
  const std::size_t sealedKeys = blocks_ * sizeof(Block) / filterBytesPerKey;
  return openKeys_ != 0 &&
         (openKeys_ >= std::clamp(sealedKeys / 2, fewestKeysToSeal, mostKeysToSeal) ||
          openBytes_ >= mostBytesToSeal || record - firstOpen_ >= mostRecordsToSeal);
}

std::uint64_t KeyIndex::seal(std::uint64_t floor, std::uint64_t previousFilter, LedgerLog& log,
                             std::string& frames) {
  Segment segment{.filter = std::vector<Block>(openKeys_ * filterBytesPerKey / sizeof(Block) + 1),
                  .firstKey = firstOpen_,
                  .firstPage = log.last() + 1,
                  .pages = openKeys_ / keysPerPage + 1};
  std::vector<std::vector<PageEntry>> pages(segment.pages);
  for (Slot& slot : slots_) {
    const auto [hash, record] = std::exchange(slot, {});
    if (record < floor) continue;
    segment.lastKey = std::max(segment.lastKey, record);
    pages[placeAmong(hash, pages.size())].push_back(
        {static_cast<std::uint32_t>(hash), static_cast<std::uint32_t>(record - firstOpen_)});
    const Block bits = bitsOf(hash);
    Block& block = segment.filter[placeAmong(hash, segment.filter.size())];
    std::ranges::transform(block.words, bits.words, block.words.begin(), std::bit_or());
  }
  openKeys_ = openBytes_ = 0;

  for (const std::vector<PageEntry>& page : pages) {
    LedgerWriter(frames, LedgerTag::KeyPage).rest(asBytes(page));
    log.advance();
  }
  LedgerWriter(frames, LedgerTag::KeyFilter)
      .varint(previousFilter)
      .varint(segment.firstKey)
      .varint(segment.lastKey)
      .varint(segment.pages)
      .rest(asBytes(segment.filter));
  log.advance();
  blocks_ += segment.filter.size();
  segments_.insert(segments_.begin(), std::move(segment));
  return log.last();
}

void KeyIndex::dropBefore(std::uint64_t floor) {
  for (; !segments_.empty() && segments_.back().lastKey < floor; segments_.pop_back()) {
    blocks_ -= segments_.back().filter.size();
  }
}

}  // namespace perdure::detail
