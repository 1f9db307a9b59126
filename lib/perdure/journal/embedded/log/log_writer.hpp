// Writes frames into the two files of the log.
//
// A synced write that makes a file longer also has to sync the file system's own records, which
// halves its speed; so does one into space that was only allocated. So a file is extended with
// zeros ahead of small frames, and never shrinks: later windows write over the frames of earlier
// ones. No page is written twice within a window, so no write can tear what was acknowledged.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/embedded/log/frame.hpp"

namespace perdure::detail::wal {

/// For one thread at a time. Its functions block and throw StoreFailure, unless they say otherwise.
class LogWriter {
 public:
  /// Makes the files those of a new log, which begins with `window`. The store must have no
  /// LogMark.
  LogWriter(KeyValueStore& store, std::uint64_t salt, std::uint64_t window);

  std::uint64_t salt() const { return salt_; }

  /// Makes the next frame. It does not block.
  void build(const FramePlace& place, std::string_view body);
  /// Whether its file is long enough for the frame. It does not block.
  bool fits() const { return neededSize() <= sizes_[fileOf(place_.window)]; }
  /// Makes it so, or gives false. A failure harms no frame.
  bool extend();
  /// Returns once the frame is durable.
  void write() { file().write(place_.offset, frame_); }
  /// Throws unless a recovery would find the frame. At the start of a window it checks both files.
  void checkInPlace() const;
  /// After a failed `write`, whether the frame can be read all the same.
  bool isWritten();

  /// What a ring needs in place of `write`.
  LogFile& file() const { return *files_[fileOf(place_.window)]; }
  std::uint64_t offset() const { return place_.offset; }
  std::string_view frame() const { return frame_; }

 private:
  /// With a spare page behind the frame, by which a reader tells that the file was not cut short.
  std::uint64_t neededSize() const { return place_.offset + frame_.size() + logPageSize; }

  std::uint64_t salt_;
  std::array<std::unique_ptr<LogFile>, 2> files_;
  std::array<std::uint64_t, 2> sizes_{};
  FramePlace place_;
  PageBuffer buffer_;
  std::string_view frame_;
};

/// Empties the files of a store that has no LogMark, so that they hold none of its old records.
void clearLog(KeyValueStore& store);

}  // namespace perdure::detail::wal
