// A read or a write can be cancelled or destroyed after the kernel has already moved some bytes. A
// stream must never go on with a gap in it, so each such case is handled:
//
//     a cancelled read     keeps its bytes in `unread`, for the next read
//     a destroyed read     has lost its bytes, so later reads fail
//     a write, either way  shuts the socket down if only a part of it may have been sent
#include "perdure/runtime/socket.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <limits>

#include "perdure/core/detail/probe.hpp"
#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/runtime/detail/io_wait.hpp"
#include "perdure/runtime/detail/read_buffer.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure {

/// Shared with the calls in progress, so that they and the Socket can go in any order.
class detail::SocketState {
 public:
  explicit SocketState(std::unique_ptr<Descriptor> opened) : descriptor(std::move(opened)) {}

  std::string peer() const { return toString(descriptor->endpoint()); }

  std::unique_ptr<Descriptor> descriptor;
  ReadBuffer unread;
  bool reading = false;
  bool writing = false;
  bool lostInput = false;
};

namespace {

using detail::SocketState;
using SharedSocket = std::shared_ptr<SocketState>;

constexpr std::chrono::hours maxKeepAlive(12);
constexpr std::size_t frameHeaderSize = 4;
constexpr std::size_t largestTransfer = std::size_t{1} << 30;

class SocketRead final : public detail::IoWait {
 public:
  static Result<void> allowed(const SocketState& socket) {
    if (socket.reading) {
      return fail(ErrorCode::Invalid, "another task is already reading from " + socket.peer());
    }
    if (socket.lostInput) {
      return fail(ErrorCode::Unavailable,
                  fmt::format("bytes from {} were lost with a destroyed task", socket.peer()));
    }
    if (detail::current.fiber->cancelled()) return failure(socket, ECANCELED);
    return {};
  }
  static tl::unexpected<Error> failure(const SocketState& socket, int error) {
    return detail::ioFailure("read from " + socket.peer(), error);
  }

  explicit SocketRead(SocketState& socket)
      : IoWait(Kind::Receive, socket.descriptor.get()), socket_(socket) {
    socket_.reading = true;
  }
  ~SocketRead() override {
    withdraw();
    socket_.reading = false;
    if (result > 0) socket_.lostInput = true;
  }

  void aim(std::span<char> buffer) {
    into = buffer.data();
    size = static_cast<std::uint32_t>(std::min(buffer.size(), largestTransfer));
  }

 private:
  SocketState& socket_;
};

class SocketWrite final : public detail::IoWait {
 public:
  explicit SocketWrite(SocketState& socket)
      : IoWait(Kind::Send, socket.descriptor.get()), socket_(socket) {
    socket_.writing = true;
  }
  // Whatever followed half a message would be misread as the rest of it.
  ~SocketWrite() override {
    withdraw();
    socket_.writing = false;
    if (halfDone || result > 0) {
      detail::probe<"runtime: a write ends half done and shuts its socket down">();
      descriptor->shutdown();
    }
  }

  void aim(std::string_view bytes) {
    from = bytes.data();
    size = static_cast<std::uint32_t>(std::min(bytes.size(), largestTransfer));
  }

  bool halfDone = false;

 private:
  SocketState& socket_;
};

Task<Result<std::size_t>> readSome(SharedSocket socket, std::span<char> buffer) {
  if (buffer.empty()) co_return fail(ErrorCode::Invalid, "a read needs room for at least one byte");
  PERDURE_CHECK(SocketRead::allowed(*socket));
  if (const std::string_view unread = socket->unread.bytes(); !unread.empty()) {
    const std::size_t count = unread.copy(buffer.data(), buffer.size());
    socket->unread.consume(count);
    co_return count;
  }
  SocketRead receive(*socket);
  receive.aim(buffer);
  const int result = co_await receive;
  if (result < 0) co_return SocketRead::failure(*socket, -result);
  const auto count = static_cast<std::size_t>(result);
  if (detail::current.fiber->cancelled()) {  // whenAny would drop these bytes
    socket->unread.append({buffer.data(), count});
    co_return SocketRead::failure(*socket, ECANCELED);
  }
  co_return count;
}

std::size_t payloadSize(std::string_view frame) {
  std::size_t size = 0;
  for (const char byte : frame.substr(0, frameHeaderSize)) {
    size = size << 8U | static_cast<unsigned char>(byte);
  }
  return size;
}

Task<Result<std::optional<std::string>>> readOneFrame(SharedSocket socket, std::size_t limit) {
  PERDURE_CHECK(SocketRead::allowed(*socket));
  SocketRead receive(*socket);
  while (true) {
    const std::string_view unread = socket->unread.bytes();
    const std::size_t size = unread.size() < frameHeaderSize ? 0 : payloadSize(unread);
    if (size > limit) {
      co_return fail(ErrorCode::TooLarge,
                     fmt::format("{} announced a frame of {} bytes, over the limit of {}",
                                 socket->peer(), size, limit));
    }
    if (unread.size() >= frameHeaderSize + size) {
      std::optional<std::string> payload(unread.substr(frameHeaderSize, size));
      socket->unread.consume(frameHeaderSize + size);
      co_return payload;
    }
    receive.aim(socket->unread.roomTowards(frameHeaderSize + size));
    const int result = co_await receive;
    if (result < 0) co_return SocketRead::failure(*socket, -result);
    socket->unread.filled(static_cast<std::size_t>(result));
    if (detail::current.fiber->cancelled()) co_return SocketRead::failure(*socket, ECANCELED);
    if (result != 0) continue;
    if (unread.empty()) co_return std::nullopt;
    co_return fail(ErrorCode::Unavailable,
                   fmt::format("the connection to {} ended inside a frame", socket->peer()));
  }
}

Task<Result<void>> writeAll(SharedSocket socket, std::string_view bytes) {
  if (detail::isAhead()) co_await detail::catchUp();
  if (socket->writing) {
    co_return fail(ErrorCode::Invalid, "another task is already writing to " + socket->peer());
  }
  SocketWrite send(*socket);
  while (!bytes.empty()) {
    send.aim(bytes);
    const int result = co_await send;
    if (result < 0) co_return detail::ioFailure("write to " + socket->peer(), -result);
    bytes.remove_prefix(static_cast<std::size_t>(result));
    send.halfDone = !bytes.empty();
  }
  co_return {};
}

Task<Result<void>> writeOneFrame(SharedSocket socket, std::string frame) {
  const std::size_t size = frame.size();
  if (size > std::numeric_limits<std::uint32_t>::max()) {
    co_return fail(ErrorCode::TooLarge,
                   fmt::format("a frame of {} bytes is too large: keep it under 4 GiB", size));
  }
  frame.insert(0, frameHeaderSize, '\0');
  for (std::size_t index = 0; index < frameHeaderSize; ++index) {
    frame[index] = static_cast<char>(size >> (8 * (frameHeaderSize - 1 - index)));
  }
  co_return co_await writeAll(std::move(socket), frame);
}

}  // namespace

Socket::Socket(std::unique_ptr<detail::Descriptor> descriptor)
    : state_(std::make_shared<SocketState>(std::move(descriptor))) {}

Socket::Socket(Socket&& other) noexcept = default;

Socket& Socket::operator=(Socket&& other) noexcept {
  Socket old(std::move(other));
  std::swap(state_, old.state_);
  return *this;
}

Socket::~Socket() {
  if (state_.use_count() > 1) shutdown();
}

const SharedSocket& Socket::state() const {
  detail::invariant(state_ != nullptr, "a Socket was used after it was moved from");
  return state_;
}

Task<Result<std::size_t>> Socket::read(std::span<char> buffer) { return readSome(state(), buffer); }

Task<Result<void>> Socket::write(std::string_view bytes) { return writeAll(state(), bytes); }

Task<Result<std::optional<std::string>>> Socket::readFrame(std::size_t limit) {
  return readOneFrame(state(), limit);
}

Task<Result<void>> Socket::writeFrame(std::string payload) {
  return writeOneFrame(state(), std::move(payload));
}

void Socket::shutdown() { state()->descriptor->shutdown(); }

std::string Socket::peerAddress() const { return state()->peer(); }

Result<uid_t> Socket::peerUser() const { return state()->descriptor->peerUser(); }

Result<void> Socket::keepAlive(Duration limit) {
  if (limit < std::chrono::seconds(1) || limit > maxKeepAlive) {
    return fail(ErrorCode::Invalid, "the limit of keepAlive is 1 second to 12 hours");
  }
  const int error = state()->descriptor->keepAlive(limit);
  if (error != 0) return detail::ioFailure("turn on keepalive for " + peerAddress(), error);
  return {};
}

}  // namespace perdure
