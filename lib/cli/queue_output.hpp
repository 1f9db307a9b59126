// `perdure queue receive` may delete a message only once its line has been consumed, and writing
// the line does not show that: what is in a pipe when its reader exits is lost. So a pipe or a unix
// socket gets one line at a time, and the line counts once the kernel has none of it left. A reader
// that buffers its input therefore cannot take more than the line that it asked for.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/result.hpp"

namespace perdure::cli {

/// The longest that a read or a write blocks, so that the command can be interrupted.
inline constexpr std::chrono::milliseconds ioSlice{100};

/// Writes to standard output for about an `ioSlice`, and takes what it wrote off `text`.
Result<void> writeSome(std::string_view& text);

/// Standard output, for lines that must not be lost.
class LineOutput {
 public:
  LineOutput();
  LineOutput(const LineOutput&) = delete;
  LineOutput& operator=(const LineOutput&) = delete;
  ~LineOutput();

  /// Forgets the lines so far.
  void clear();
  /// It adds the newline.
  void add(std::string_view line);
  /// Drops the lines of which nothing has been written.
  void dropUnbegun();

  /// Blocks for about an `ioSlice`. `consumed` is right after an error too.
  Result<void> advance();
  /// How many lines, from the first, have been read from a pipe or a unix socket, synced to a file,
  /// or written to anything else.
  std::size_t consumed() const { return consumed_; }
  bool done() const { return consumed_ == ends_.size(); }
  /// An error if nobody can read the output any more.
  static Result<void> checkOpen();

 private:
  enum class Kind { Pipe, UnixSocket, File, Other };

  Result<void> advanceByLines();
  Result<void> writeUpTo(std::size_t end);
  bool allRead() const;

  Kind kind_ = Kind::Other;
  /// Of the pipe, before it was made small.
  int pipeSize_ = 0;
  std::string text_;
  /// Where each line ends in `text_`.
  std::vector<std::size_t> ends_;
  std::size_t written_ = 0;
  std::size_t consumed_ = 0;
};

}  // namespace perdure::cli
