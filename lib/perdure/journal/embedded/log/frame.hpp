// The bytes of a log's file: one page that names the log, then frames. See docs/storage-format.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "perdure/journal/embedded/log_file.hpp"

namespace perdure::detail::wal {

inline constexpr std::uint64_t firstFrameOffset = logPageSize;
/// No writer makes a larger body, so no reader takes more memory for one.
inline constexpr std::uint64_t largestFrameBody = std::uint64_t{4} << 20;

/// Windows take turns in the two files, and each begins at `firstFrameOffset`.
constexpr unsigned fileOf(std::uint64_t window) { return window % 2; }

void fillFileHeader(std::span<char> page, std::uint64_t salt);
bool isFileHeader(std::string_view page, std::uint64_t salt);

/// What one synced write adds to the log. A frame without a body is a *seal*: it only vouches for
/// the frames before it.
struct FrameHeader {
  std::uint64_t window = 0;
  /// Frames are numbered from 1, through all windows.
  std::uint64_t number = 0;
  std::uint64_t bodySize = 0;
  std::uint64_t bodyCheck = 0;
};

/// The header and its checksum.
inline constexpr std::uint64_t frameHeaderSize = sizeof(FrameHeader) + sizeof(std::uint64_t);

constexpr std::uint64_t frameSize(std::uint64_t bodySize) {
  return inWholePages(frameHeaderSize + bodySize);
}

/// Where a frame goes, and its number.
struct FramePlace {
  /// The first two numbers are for the placeholders of a new log.
  std::uint64_t window = 2;
  std::uint64_t frame = 1;
  std::uint64_t offset = firstFrameOffset;

  FramePlace next(std::uint64_t bodySize) const {
    return {window, frame + 1, offset + frameSize(bodySize)};
  }
  /// The place of the same frame if it begins the next window.
  FramePlace inNextWindow() const { return {window + 1, frame, firstFrameOffset}; }
};

/// `pages` has `frameSize(body.size())` bytes.
void fillFrame(std::span<char> pages, std::uint64_t salt, std::uint64_t window,
               std::uint64_t number, std::string_view body);

/// The header with which `page` begins, if that is one of this log's.
std::optional<FrameHeader> frameHeaderIn(std::string_view page, std::uint64_t salt);
/// The body of the frame in `pages`, if it is whole.
std::optional<std::string_view> frameBodyIn(std::string_view pages, const FrameHeader& header,
                                            std::uint64_t salt);

}  // namespace perdure::detail::wal
