// Cuts a stream of bytes into checksummed frames. docs/wire-protocol.md has the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "perdure/core/result.hpp"

namespace perdure::detail {

inline constexpr std::size_t frameHeaderSize = 16;
/// Of one encoded message or reply.
inline constexpr std::size_t maxRemoteMessageSize = std::size_t{16} << 20U;
/// Leaves room beside the largest message for the batch that it ends.
inline constexpr std::size_t maxFrameSize = maxRemoteMessageSize + (std::size_t{1} << 20U);

/// Gathers items into frames.
class FrameWriter {
 public:
  /// Appends bytes with no length: to the open item, or before the first frame.
  void raw(std::string_view bytes) { buffer_ += bytes; }

  /// Call before each item. An item never spans frames.
  FrameWriter& item() {
    if (start_ == none || buffer_.size() - start_ >= batchSize) open();
    return *this;
  }
  FrameWriter& number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) buffer_.push_back(static_cast<char>(value | 0x80U));
    buffer_.push_back(static_cast<char>(value));
    return *this;
  }
  FrameWriter& fixed(std::uint64_t value);
  FrameWriter& bytes(std::string_view value) {
    number(value.size()).buffer_ += value;
    return *this;
  }

  /// Ends the open frame, if any.
  void seal();

  std::size_t size() const { return buffer_.size(); }
  /// Ends the open frame and moves everything to `into`, whose memory it takes in exchange.
  void take(std::string& into);

 private:
  /// A frame ends once it has this much. Larger frames need fewer headers, but the reader can start
  /// on none of a frame's items until all have arrived (`remote-deliver`).
  static constexpr std::size_t batchSize = std::size_t{32} << 10U;
  static constexpr std::size_t none = std::string::npos;

  void open();

  std::string buffer_;
  std::size_t start_ = none;
  std::uint64_t count_ = 0;
};

/// Takes frames from the bytes that arrive. Its buffer grows with those bytes, and never with the
/// size that a header claims.
class FrameReader {
 public:
  /// Where to put bytes that arrive; never empty. Ends the life of the views given so far.
  std::span<char> room();
  void arrived(std::size_t count);

  /// What has arrived and has not been taken.
  std::string_view pending() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void skip(std::size_t count) { begin_ += count; }
  /// The content of the next frame, or nothing until all of it has arrived.
  Result<std::optional<std::string_view>> next(std::size_t limit);

 private:
  /// The size of one read. More saves system calls (`remote-deliver`), and costs memory for each
  /// connection.
  static constexpr std::size_t leastRoom = 2048;
  static constexpr std::size_t mostRoom = std::size_t{128} << 10U;

  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  /// Grows while reads fill the buffer, so that quiet connections stay small.
  std::size_t wanted_ = leastRoom;
  std::uint64_t count_ = 0;
};

}  // namespace perdure::detail
