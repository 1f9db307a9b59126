#include "perdure/journal/embedded/log/tail.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "perdure/core/detail/probe.hpp"

namespace perdure::detail::wal {
namespace {

/// Direct I/O has no read-ahead. Less takes more reads to open a journal after a crash (`scale`).
constexpr std::size_t bytesReadAtOnce = std::size_t{256} << 10;
/// Far more than two windows hold, and less than a Window can count.
constexpr std::size_t largestTail = std::size_t{1} << 30;

/// One file of the log, read forwards.
class FileReader {
 public:
  FileReader(KeyValueStore& store, unsigned index, std::uint64_t salt)
      : file_(store.openLog(index, LogFile::Mode::Read)), salt_(salt) {}

  bool exists() const { return file_ != nullptr; }
  /// Whether it is the file for `window`, and has seen the last window before that in it.
  bool isCurrentFor(std::uint64_t window) {
    const auto first = header(firstFrameOffset);
    return isFileHeader(pages(0, logPageSize), salt_) &&
           (!first || (fileOf(first->window) == fileOf(window) && first->window + 2 >= window));
  }
  bool hasPage(std::uint64_t offset) { return pages(offset, logPageSize).size() == logPageSize; }
  std::optional<FrameHeader> header(std::uint64_t offset) {
    return frameHeaderIn(pages(offset, logPageSize), salt_);
  }
  /// The body of the frame at `end`, if that is the one which belongs there, and whole.
  std::optional<std::string_view> body(const FramePlace& end) {
    const auto found = header(end.offset);
    if (!found || found->window != end.window || found->number != end.frame) return std::nullopt;
    return frameBodyIn(pages(end.offset, frameSize(found->bodySize)), *found, salt_);
  }
  void sync() {
    if (exists()) file_->sync();
  }

 private:
  /// Fewer if the file ends first, or is missing.
  std::string_view pages(std::uint64_t offset, std::size_t size) {
    if (!exists()) return {};
    if (offset < start_ || offset + size > start_ + read_.size()) {
      const std::span<char> into = buffer_.take(std::max(size, bytesReadAtOnce));
      read_ = {into.data(), file_->read(offset, into)};
      start_ = offset;
    }
    return read_.substr(offset - start_, size);
  }

  std::unique_ptr<LogFile> file_;
  std::uint64_t salt_;
  PageBuffer buffer_;
  std::uint64_t start_ = 0;
  std::string_view read_;
};

using FileReaders = std::array<FileReader, 2>;

FileReaders openFiles(KeyValueStore& store, const LogMark& mark) {
  return {FileReader(store, 0, mark.salt), FileReader(store, 1, mark.salt)};
}

/// Adds the writes of one frame, or none of them. No checksum passes by chance, so a frame that
/// does not parse was written wrongly.
bool addFrame(Window& window, std::string_view body) {
  bool sound = window.size() < largestTail;
  sound &= blocks::unlessDamaged([&] {
    for (blocks::FieldReader writes(body); sound && !writes.atEnd();) {
      LoggedWrite write = takeLoggedWrite(writes);
      sound = checkAlone(write) && window.add(write, blocks::hash(write.key));
    }
  });
  sound ? window.acknowledge() : window.discardTentative();
  return sound;
}

/// Reads on from `tail.end` for as long as that window goes.
void readWindow(FileReader& file, Tail& tail) {
  FramePlace& end = tail.end;
  while (const auto body = file.body(end)) {
    if (!addFrame(tail.writes, *body)) {
      tail.damage = fmt::format("frame {} of its commit log is malformed", end.frame);
      return;
    }
    end = end.next(body->size());
  }
}

/// The highest number of any frame that the store does not include; 0 if there is none.
std::uint64_t lastFrameSeen(FileReader& file, const LogMark& mark, const FramePlace& end,
                            bool holdsEnd) {
  std::uint64_t last = 0;
  for (std::uint64_t offset = holdsEnd ? end.offset : firstFrameOffset; file.hasPage(offset);
       offset += logPageSize) {
    const auto header = file.header(offset);
    if (!header || header->window < mark.window) continue;
    // Even the next number cannot stand in a window that the store should have been ready for.
    last = std::max(last, header->number + (header->window > mark.window + 1 ? 1 : 0));
  }
  return last;
}

}  // namespace

bool tailHasGrown(KeyValueStore& store, const LogMark& mark, const FramePlace& end) {
  FileReaders files = openFiles(store, mark);
  return std::ranges::any_of(std::array{end, end.inNextWindow()}, [&](const FramePlace& place) {
    return files[fileOf(place.window)].body(place).has_value();
  });
}

std::optional<Window> readPartlyApplied(KeyValueStore& store, const LogMark& mark) {
  if (mark.partlyBefore == 0) return Window();
  Tail tail{Window(), {mark.window, mark.frame, firstFrameOffset}, {}};
  FileReader file(store, fileOf(mark.window), mark.salt);
  readWindow(file, tail);
  if (tail.end.frame != mark.partlyBefore) return std::nullopt;
  return std::move(tail.writes);
}

Tail readTailTrusting(KeyValueStore& store, const LogMark& mark) {
  Tail tail{Window(), {mark.window, mark.frame, firstFrameOffset}, {}};
  FileReaders files = openFiles(store, mark);
  readWindow(files[fileOf(mark.window)], tail);
  if (const FramePlace next = tail.end.inNextWindow();
      !tail.damage && files[fileOf(next.window)].body(next)) {
    probe<"journal: the tail of the log had two windows">();
    tail.end = next;
    readWindow(files[fileOf(next.window)], tail);
  }
  // Only now, since a salvage wants the sound frames of either file.
  for (const std::uint64_t window : {mark.window + 1, mark.window}) {
    FileReader& file = files[fileOf(window)];
    file.sync();
    if (file.isCurrentFor(window)) continue;
    tail.damage = fmt::format("its commit log {} is {}", logFileName(fileOf(window)),
                              file.exists() ? "damaged, or from another time" : "missing");
  }
  return tail;
}

Tail readTail(KeyValueStore& store, const LogMark& mark) {
  Tail tail = readTailTrusting(store, mark);
  if (tail.damage) return tail;
  FileReaders files = openFiles(store, mark);
  const unsigned last = fileOf(tail.end.window);
  const std::uint64_t seen = std::max(lastFrameSeen(files[0], mark, tail.end, last == 0),
                                      lastFrameSeen(files[1], mark, tail.end, last == 1));
  if (seen == tail.end.frame) probe<"journal: the log ended in a torn frame">();
  const auto torn = files[last].header(tail.end.offset);
  const bool tornHere = torn && torn->window == tail.end.window && torn->number == tail.end.frame;
  // A writer keeps a spare page behind its last frame.
  if (!files[last].hasPage(tail.end.offset + (tornHere ? frameSize(torn->bodySize) : 0))) {
    tail.damage = fmt::format("its commit log {} has been cut short", logFileName(last));
  } else if (std::max(seen, mark.partlyBefore) > tail.end.frame &&
             !tailHasGrown(store, mark, tail.end)) {
    tail.damage = fmt::format(
        "frame {} of its commit log is damaged, or data.mdb is older than the log", tail.end.frame);
  }
  return tail;
}

}  // namespace perdure::detail::wal
