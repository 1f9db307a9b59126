// How records lie side by side, alike in a write, in a store and in what a read returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/detail/prefetch.hpp"

namespace perdure::detail {

inline constexpr std::size_t maxRecordSize = std::size_t{16} << 20;
inline constexpr std::size_t maxTagSize = 255;
inline constexpr std::size_t maxTagsPerRecord = 64;

/// One record. Its frame, with little-endian integers:
///
///     u32  size of the payload; the top bit says that tags follow the payload
///     u64  fingerprint of the payload's Schema; 0 in the ledger, which has a format of its own
///          payload
///     u16  size of the tags, then each tag as a u8 size and its bytes (only with the top bit)
struct RecordView {
  std::uint64_t type = 0;
  std::string_view payload;
  std::string_view tags;

  template <class F>
  void forEachTag(F visit) const {
    for (std::string_view rest = tags; !rest.empty();) {
      const std::string_view tag = rest.substr(1, static_cast<unsigned char>(rest[0]));
      visit(tag);
      rest.remove_prefix(1 + tag.size());
    }
  }
};

inline constexpr std::size_t recordHeaderSize = 12;
/// How much is prefetched for each record. Less leaves part of a larger record to miss the cache,
/// and more costs instructions on small ones (`persist-async`, `replay`).
inline constexpr std::size_t usualRecordSize = 128;
inline constexpr std::uint32_t taggedBit = 1U << 31;

/// Takes the first record off `frames`. False at the end, and at a frame that is cut short, which
/// leaves `frames` not empty.
inline bool takeRecord(std::string_view& frames, RecordView& record) {
  if (frames.size() < recordHeaderSize) return false;
  prefetchAhead(frames.data(), usualRecordSize);
  std::uint32_t word = 0;
  std::memcpy(&word, frames.data(), sizeof word);
  std::memcpy(&record.type, frames.data() + sizeof word, sizeof record.type);
  std::size_t end = recordHeaderSize + (word & ~taggedBit);
  if (end > frames.size()) return false;
  record.payload = {frames.data() + recordHeaderSize, word & ~taggedBit};
  record.tags = {};
  if ((word & taggedBit) != 0) {
    std::uint16_t size = 0;
    if (frames.size() - end < sizeof size) return false;
    std::memcpy(&size, frames.data() + end, sizeof size);
    end += sizeof size;
    if (frames.size() - end < size) return false;
    record.tags = {frames.data() + end, size};
    end += size;
  }
  frames.remove_prefix(end);
  return true;
}

/// Starts a frame in `out`; append the payload, then call `endRecord` with the result.
inline std::size_t beginRecord(std::string& out, std::uint64_t type) {
  char header[recordHeaderSize] = {};  // NOLINT(modernize-avoid-c-arrays)
  std::memcpy(header + sizeof(std::uint32_t), &type, sizeof type);
  out.append(header, sizeof header);
  prefetchAhead(out.data() + out.size(), usualRecordSize);
  return out.size() - sizeof header;
}

/// The payload and the tags are within their limits, and no tag is empty or repeated.
inline void endRecord(std::string& out, std::size_t start, std::span<const std::string> tags = {}) {
  auto word = static_cast<std::uint32_t>(out.size() - start - recordHeaderSize);
  if (!tags.empty()) {
    word |= taggedBit;
    std::size_t size = 0;
    for (const std::string& tag : tags) size += 1 + tag.size();
    out.push_back(static_cast<char>(size));
    out.push_back(static_cast<char>(size >> 8));
    for (const std::string& tag : tags) out.append(1, static_cast<char>(tag.size())).append(tag);
  }
  std::memcpy(out.data() + start, &word, sizeof word);
}

}  // namespace perdure::detail
