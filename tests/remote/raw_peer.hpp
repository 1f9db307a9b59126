#pragma once

#include <optional>
#include <string>

#include "perdure/remote/detail/hello.hpp"
#include "perdure/remote/detail/items.hpp"
#include "perdure/runtime/socket.hpp"
#include "support/loop.hpp"

namespace perdure::test {

/// One end of a connection, worked by hand.
class RawPeer {
 public:
  RawPeer(Loop& loop, Socket socket) : loop_(loop), socket_(std::move(socket)) {}

  detail::FrameWriter& item(detail::Item kind) {
    return out.item().number(static_cast<std::uint8_t>(kind));
  }
  /// False once the other end has closed.
  bool write(std::string_view bytes) { return loop_.run(socket_.write(bytes)).has_value(); }
  bool flush() {
    std::string bytes;
    out.take(bytes);
    return write(bytes);
  }

  detail::Hello readHello() {
    for (detail::HelloReader reader;;) {
      if (auto hello = must(reader.read(in_))) return *hello;
      REQUIRE(receive());
    }
  }
  /// The next that is not a heartbeat; nothing once the other end has closed.
  std::optional<std::string> readFrame() {
    for (;;) {
      const auto frame = must(in_.next(detail::maxFrameSize));
      if (frame && !frame->empty()) return std::string(*frame);
      if (!frame && !receive()) return std::nullopt;
    }
  }

  /// The bytes of what has been read since the last call.
  std::string takeHeard() {
    std::string taken = heard_.substr(0, heard_.size() - in_.pending().size());
    heard_.erase(0, taken.size());
    return taken;
  }

  detail::FrameWriter out;

 private:
  bool receive() {
    const std::span<char> room = in_.room();
    const std::size_t count = loop_.run(socket_.read(room)).value_or(0);
    in_.arrived(count);
    heard_.append(room.data(), count);
    return count != 0;
  }

  Loop& loop_;
  Socket socket_;
  detail::FrameReader in_;
  std::string heard_;
};

}  // namespace perdure::test
