#include "perdure/journal/embedded/log/log_writer.hpp"

#include <algorithm>

#include "perdure/core/detail/invariant.hpp"

namespace perdure::detail::wal {
namespace {

/// A file doubles, but by no more than this at a time. More takes fewer steps, each of which holds
/// up the writes for longer (`persist-one`).
constexpr std::uint64_t largestExtension = std::uint64_t{2} << 20;
/// For a frame of this size, writing zeros first costs more than it saves (`persist-many`).
constexpr std::uint64_t largeFrame = std::uint64_t{32} << 10;

}  // namespace

// Each file starts with a placeholder, as if it had held one of the two windows before. So a file's
// first frame always tells how old the file is.
LogWriter::LogWriter(KeyValueStore& store, std::uint64_t salt, std::uint64_t window) : salt_(salt) {
  const std::span<char> start = buffer_.take(firstFrameOffset + frameSize(0));
  fillFileHeader(start, salt);
  for (const std::uint64_t earlier : {window - 2, window - 1}) {
    const unsigned index = fileOf(earlier);
    fillFrame(start.subspan(firstFrameOffset), salt, earlier, 0, {});
    files_[index] = store.openLog(index, LogFile::Mode::Write);
    files_[index]->write(0, {start.data(), start.size()});
    files_[index]->checkInPlace();
    sizes_[index] = files_[index]->size() / logPageSize * logPageSize;
  }
}

void LogWriter::build(const FramePlace& place, std::string_view body) {
  invariant(body.size() <= largestFrameBody, "a frame is no larger than recovery reads");
  const std::span<char> pages = buffer_.take(frameSize(body.size()));
  fillFrame(pages, salt_, place.window, place.frame, body);
  place_ = place;
  frame_ = {pages.data(), pages.size()};
}

bool LogWriter::extend() {
  if (fits()) return true;
  std::uint64_t& size = sizes_[fileOf(place_.window)];
  invariant(size > place_.offset, "a file of the log is extended only beyond its frames");
  const std::uint64_t longer = neededSize() + std::min(size, largestExtension);
  const Result<void> extended = attempt({}, [&] {
    // A file that was cut short would be long enough again afterwards.
    file().checkInPlace();
    if (frame_.size() >= largeFrame) return file().lengthen(longer);
    PageBuffer buffer;
    const std::span<char> zeros = buffer.take(longer - size);
    std::ranges::fill(zeros, '\0');
    file().write(size, {zeros.data(), zeros.size()});
  });
  if (extended) size = longer;
  return extended.has_value();
}

void LogWriter::checkInPlace() const {
  file().checkInPlace();
  if (place_.offset == firstFrameOffset) files_[fileOf(place_.window + 1)]->checkInPlace();
}

bool LogWriter::isWritten() {
  PageBuffer buffer;
  const std::span<char> into = buffer.take(frame_.size());
  const std::string_view read(into.data(), file().read(place_.offset, into));
  const auto header = frameHeaderIn(read, salt_);
  return read.starts_with(frame_.substr(0, frameHeaderSize)) && header &&
         frameBodyIn(read, *header, salt_);
}

void clearLog(KeyValueStore& store) {
  for (const unsigned index : {0, 1}) {
    if (store.openLog(index, LogFile::Mode::Read))
      store.openLog(index, LogFile::Mode::Write)->clear();
  }
}

}  // namespace perdure::detail::wal
