#include "cli/queue_output.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <thread>

namespace perdure::cli {
namespace {

tl::unexpected<Error> outputFailure(int number) {
  return fail(ErrorCode::Unavailable,
              "could not write the output: " + std::generic_category().message(number));
}

/// The events of `poll`, once there is room or the reader has gone; 0 after `limit`.
int pollOutput(std::chrono::milliseconds limit) {
  pollfd output{STDOUT_FILENO, POLLOUT, 0};
  return poll(&output, 1, static_cast<int>(limit.count())) > 0 ? output.revents : 0;
}

bool readerHasGone(int events) { return (events & (POLLERR | POLLHUP)) != 0; }

bool outputIsUnixSocket() {
  int domain = 0;
  socklen_t size = sizeof domain;
  return getsockopt(STDOUT_FILENO, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX;
}

}  // namespace

Result<void> writeSome(std::string_view& text) {
  const auto end = std::chrono::steady_clock::now() + ioSlice;
  while (!text.empty() && std::chrono::steady_clock::now() < end && pollOutput(ioSlice) != 0) {
    // A pipe that is ready takes this much without blocking.
    const auto size =
        write(STDOUT_FILENO, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (size < 0 && errno != EINTR && errno != EAGAIN) return outputFailure(errno);
    text.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  }
  return {};
}

LineOutput::LineOutput() {
  struct stat status{};
  if (fstat(STDOUT_FILENO, &status) != 0) return;
  if (S_ISREG(status.st_mode)) kind_ = Kind::File;
  if (outputIsUnixSocket()) kind_ = Kind::UnixSocket;
  if (!S_ISFIFO(status.st_mode)) return;
  kind_ = Kind::Pipe;
  // A pipe of one page has room only when it is empty, so `poll` can wait for a line to be read.
  pipeSize_ = fcntl(STDOUT_FILENO, F_GETPIPE_SZ);
  fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_BUF);
}

LineOutput::~LineOutput() {
  if (pipeSize_ > 0) fcntl(STDOUT_FILENO, F_SETPIPE_SZ, pipeSize_);
}

void LineOutput::clear() {
  text_.clear();
  ends_.clear();
  written_ = consumed_ = 0;
}

void LineOutput::add(std::string_view line) {
  text_.append(line).push_back('\n');
  ends_.push_back(text_.size());
}

void LineOutput::dropUnbegun() {
  const auto lastBegun = std::ranges::lower_bound(ends_, written_);
  ends_.erase(written_ == 0 ? ends_.begin() : lastBegun + 1, ends_.end());
}

Result<void> LineOutput::checkOpen() {
  if (readerHasGone(pollOutput({}))) return outputFailure(EPIPE);
  return {};
}

Result<void> LineOutput::advance() {
  if (done()) return {};
  if (kind_ == Kind::Pipe || kind_ == Kind::UnixSocket) return advanceByLines();
  auto outcome = writeUpTo(ends_.back());
  // EINVAL is a file that has no disk behind it.
  if (kind_ == Kind::File && fdatasync(STDOUT_FILENO) != 0 && errno != EINVAL) {
    return outputFailure(errno);
  }
  consumed_ = static_cast<std::size_t>(std::ranges::upper_bound(ends_, written_) - ends_.begin());
  return outcome;
}

Result<void> LineOutput::advanceByLines() {
  constexpr std::chrono::microseconds shortestNap{10};
  constexpr std::chrono::microseconds longestNap{10'000};
  const auto end = std::chrono::steady_clock::now() + ioSlice;
  for (auto nap = shortestNap; !done() && std::chrono::steady_clock::now() < end;) {
    if (auto wrote = writeUpTo(ends_[consumed_]); !wrote) return wrote;
    if (written_ < ends_[consumed_]) break;
    const int events = pollOutput(ioSlice);
    if (allRead()) {
      ++consumed_;
      nap = shortestNap;
    } else if (readerHasGone(events)) {
      return outputFailure(EPIPE);
    } else if (events != 0) {
      // No event says that a socket, or a pipe that could not be made small, is empty.
      std::this_thread::sleep_for(nap);
      nap = std::min(2 * nap, longestNap);
    }
  }
  return {};
}

Result<void> LineOutput::writeUpTo(std::size_t end) {
  auto rest = std::string_view(text_).substr(written_, end - written_);
  auto outcome = writeSome(rest);
  written_ = end - rest.size();
  return outcome;
}

bool LineOutput::allRead() const {
  int unread = 0;
  const bool pipe = kind_ == Kind::Pipe;
  if (ioctl(STDOUT_FILENO, pipe ? FIONREAD : SIOCOUTQ, &unread) != 0 || unread != 0) return false;
  // A socket is also emptied when its reader closes it, but that leaves an error behind.
  return pipe || (pollOutput({}) & POLLERR) == 0;
}

}  // namespace perdure::cli
