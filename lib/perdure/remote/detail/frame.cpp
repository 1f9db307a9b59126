#include "perdure/remote/detail/frame.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>

namespace perdure::detail {
namespace {

struct FrameHeader {
  std::uint32_t size;
  // Without it, a damaged size would leave the reader waiting for bytes that are not coming.
  std::uint32_t sizeCheck;
  std::uint64_t checksum;
};
static_assert(sizeof(FrameHeader) == frameHeaderSize);

// The frame's number is the seed, so a lost or repeated frame does not pass either.
std::uint32_t checkOfSize(std::uint32_t size, std::uint64_t frame) {
  return static_cast<std::uint32_t>(XXH3_64bits_withSeed(&size, sizeof size, frame));
}

std::uint64_t checkOfContent(std::string_view content, std::uint64_t frame) {
  return XXH3_64bits_withSeed(content.data(), content.size(), frame);
}

}  // namespace

FrameWriter& FrameWriter::fixed(std::uint64_t value) {
  buffer_.append(reinterpret_cast<const char*>(&value), sizeof value);
  return *this;
}

void FrameWriter::open() {
  seal();
  start_ = buffer_.size();
  buffer_.append(frameHeaderSize, '\0');
}

void FrameWriter::seal() {
  if (start_ == none) return;
  const auto content = std::string_view(buffer_).substr(start_ + frameHeaderSize);
  const auto size = static_cast<std::uint32_t>(content.size());
  const FrameHeader header{size, checkOfSize(size, count_), checkOfContent(content, count_)};
  std::memcpy(buffer_.data() + start_, &header, sizeof header);
  ++count_;
  start_ = none;
}

void FrameWriter::take(std::string& into) {
  seal();
  into.clear();
  buffer_.swap(into);
}

std::span<char> FrameReader::room() {
  const std::size_t kept = end_ - begin_;
  if (begin_ != 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
    begin_ = 0;
    end_ = kept;
  }
  const bool oversized = buffer_.size() > 4 * (kept + mostRoom);
  if (oversized || buffer_.size() < kept + wanted_) buffer_.resize(kept + wanted_);
  if (oversized) buffer_.shrink_to_fit();
  return {buffer_.data() + kept, wanted_};
}

void FrameReader::arrived(std::size_t count) {
  end_ += count;
  if (count == wanted_) wanted_ = std::min(2 * wanted_, mostRoom);
}

Result<std::optional<std::string_view>> FrameReader::next(std::size_t limit) {
  const std::string_view bytes = pending();
  if (bytes.size() < frameHeaderSize) return std::nullopt;
  FrameHeader header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.sizeCheck != checkOfSize(header.size, count_)) {
    return fail(ErrorCode::Corrupt, fmt::format("the header of frame {} is damaged", count_));
  }
  if (header.size > limit) {
    return fail(ErrorCode::TooLarge,
                fmt::format("a frame of {} bytes is over the limit of {}", header.size, limit));
  }
  if (bytes.size() - frameHeaderSize < header.size) return std::nullopt;
  const std::string_view content = bytes.substr(frameHeaderSize, header.size);
  if (header.checksum != checkOfContent(content, count_)) {
    return fail(ErrorCode::Corrupt, fmt::format("frame {} fails its checksum", count_));
  }
  ++count_;
  skip(frameHeaderSize + header.size);
  return content;
}

}  // namespace perdure::detail
