#include "perdure/journal/embedded/log/frame.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#include "perdure/journal/embedded/blocks/bytes.hpp"

namespace perdure::detail::wal {
namespace {

std::string fileHeader(std::uint64_t salt) {
  std::string header = "perdure commit log\n";
  blocks::addFixed(header, salt);
  return header;
}

}  // namespace

void fillFileHeader(std::span<char> page, std::uint64_t salt) {
  std::ranges::fill(page, '\0');
  fileHeader(salt).copy(page.data(), page.size());
}

bool isFileHeader(std::string_view page, std::uint64_t salt) {
  return page.starts_with(fileHeader(salt));
}

void fillFrame(std::span<char> pages, std::uint64_t salt, std::uint64_t window,
               std::uint64_t number, std::string_view body) {
  const FrameHeader header{window, number, body.size(), blocks::hash(body, salt)};
  std::memcpy(pages.data(), &header, sizeof header);
  const std::uint64_t check = blocks::hash({pages.data(), sizeof header}, salt);
  std::memcpy(pages.data() + sizeof header, &check, sizeof check);
  body.copy(pages.data() + frameHeaderSize, body.size());
  std::ranges::fill(pages.subspan(frameHeaderSize + body.size()), '\0');
}

std::optional<FrameHeader> frameHeaderIn(std::string_view page, std::uint64_t salt) {
  if (page.size() < frameHeaderSize ||
      blocks::hash(page.substr(0, sizeof(FrameHeader)), salt) !=
          blocks::load<std::uint64_t>(page.data() + sizeof(FrameHeader))) {
    return std::nullopt;
  }
  const auto header = blocks::load<FrameHeader>(page.data());
  if (header.bodySize > largestFrameBody) return std::nullopt;
  return header;
}

std::optional<std::string_view> frameBodyIn(std::string_view pages, const FrameHeader& header,
                                            std::uint64_t salt) {
  if (pages.size() < frameHeaderSize + header.bodySize) return std::nullopt;
  const std::string_view body = pages.substr(frameHeaderSize, header.bodySize);
  if (blocks::hash(body, salt) != header.bodyCheck) return std::nullopt;
  return body;
}

}  // namespace perdure::detail::wal
