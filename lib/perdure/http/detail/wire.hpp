// HTTP/1.1 messages as bytes, with no I/O. Only wire.cpp sees Boost.Beast.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>

#include "perdure/http/detail/message.hpp"
#include "perdure/http/response.hpp"
#include "perdure/runtime/detail/read_buffer.hpp"

namespace perdure::http::detail {

inline constexpr std::size_t maxHeaderFields = 100;

/// Reads one message after another from a connection's input. After a refusal the place of the
/// next message is unknown, so the connection must close.
class MessageReader {
 public:
  enum class Kind { Request, Response, ResponseToHead };

  MessageReader(std::size_t headLimit, std::size_t bodyLimit);
  ~MessageReader();

  /// `into` must stay in place until the message has been read.
  void start(Kind kind, Message& into);
  /// These two consume what they can, and give whether their part is complete.
  Checked<bool> readHead(ReadBuffer& input);
  Checked<bool> readBody(ReadBuffer& input);
  /// After the head: whether the whole message has been read.
  bool done() const;
  /// After the head: whether the body lasts until the connection closes.
  bool endsAtClose() const;

 private:
  class Parsers;
  std::unique_ptr<Parsers> parsers_;
};

/// Where the next read of a connection goes.
inline std::span<char> roomIn(ReadBuffer& input) {
  return input.roomTowards(2 * input.bytes().size());
}

/// How a response is sent, as the connection decides it.
struct Framing {
  enum class Connection { Unsaid, KeepAlive, Close };

  /// If it is neither, the body lasts until the connection closes, or there is none.
  std::optional<std::size_t> length;
  bool chunked = false;
  Connection connection = Connection::Unsaid;
  std::string_view date;
};

/// Whether the head can be written: no name or value would end its own line.
bool areSendable(const Headers& headers, std::string_view contentType);

/// These append to `out`. The headers must be sendable.
void writeResponseHead(std::string& out, const Response& response, const Framing& framing);
void writeRequestHead(std::string& out, std::string_view method, std::string_view target,
                      std::string_view host, const Headers& headers, std::size_t bodySize);
/// An empty one ends the body.
void writeChunk(std::string& out, std::string_view bytes);

std::string_view reasonOf(int status);
/// As in a Date header.
std::string httpDate(std::chrono::sys_seconds time);

}  // namespace perdure::http::detail
