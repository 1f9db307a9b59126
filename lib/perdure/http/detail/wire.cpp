// Beast parses and writes. This file adds what it lets through, and what it does not bound.
//
// A proxy and a server that disagree on where a message ends let one client's bytes pass for
// another's request. So whatever could be read in two ways is refused: a folded header, a line that
// ends in a bare LF, a transfer coding other than a lone "chunked", a chunked HTTP/1.0 message, and
// a repeat of a header that decides something.
//
// The parser gets a head only once all of it has arrived, in the Message's own copy. The names and
// values that it reports are then parts of that copy, and need no memory of their own.
#include "perdure/http/detail/wire.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <array>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/fields.hpp>
#include <memory_resource>

#include "perdure/http/detail/syntax.hpp"

namespace perdure::http::detail {
namespace {

namespace beast = boost::beast;
using Field = beast::http::field;

std::string_view fromBeast(beast::string_view text) { return {text.data(), text.size()}; }
beast::string_view toBeast(std::string_view text) { return {text.data(), text.size()}; }

bool isSingular(Field field, std::string_view name) {
  return field == Field::host || field == Field::authorization || field == Field::content_type ||
         field == Field::origin || field == Field::expect ||
         (field == Field::unknown && equalsIgnoringCase(name, "Idempotency-Key"));
}

template <bool IsRequest>
class Parser final : public beast::http::basic_parser<IsRequest> {
 public:
  Parser(Message& message, std::optional<Refusal>& refusal)
      : message_(message), refusal_(refusal) {}

 private:
  using ErrorCode = beast::error_code;
  using Text = beast::string_view;

  Message::Span spanOf(Text part) const {
    return {static_cast<std::uint32_t>(part.data() - message_.head.data()),
            static_cast<std::uint32_t>(part.size())};
  }
  void stop(ErrorCode& error, int status, std::string why) {
    refusal_.emplace(status, std::move(why));
    error = beast::http::error::bad_value;
  }

  void on_request_impl(beast::http::verb, Text method, Text target, int version,
                       ErrorCode&) override {
    message_.method = spanOf(method);
    message_.target = spanOf(target);
    message_.isHttp11 = version == 11;
  }
  void on_response_impl(int status, Text, int version, ErrorCode&) override {
    message_.status = status;
    message_.isHttp11 = version == 11;
  }
  void on_field_impl(Field field, Text name, Text value, ErrorCode& error) override {
    if (this->is_header_done()) return;  // a trailer, which no guard has seen
    if (message_.fields.size() == maxHeaderFields) {
      return stop(error, 431, fmt::format("the limit is {} headers", maxHeaderFields));
    }
    if (field == Field::transfer_encoding) {
      if (!message_.isHttp11) return stop(error, 400, "HTTP/1.0 has no Transfer-Encoding");
      if (!equalsIgnoringCase(fromBeast(value), "chunked")) {
        return stop(error, 400, "the only Transfer-Encoding that is supported is chunked");
      }
    }
    if (IsRequest && isSingular(field, fromBeast(name)) && message_.header(fromBeast(name))) {
      return stop(error, 400, fmt::format("the header {} is given twice", fromBeast(name)));
    }
    message_.fields.push_back({spanOf(name), spanOf(value)});
  }
  void on_header_impl(ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, ErrorCode&) override {}
  std::size_t on_body_impl(Text piece, ErrorCode&) override {
    message_.body.append(piece.data(), piece.size());
    return piece.size();
  }
  void on_chunk_header_impl(std::uint64_t, Text, ErrorCode&) override {}
  std::size_t on_chunk_body_impl(std::uint64_t, Text piece, ErrorCode& error) override {
    return on_body_impl(piece, error);
  }
  void on_finish_impl(ErrorCode&) override {}

  Message& message_;
  std::optional<Refusal>& refusal_;
};

/// Beast's fields, in memory that is on the stack unless there are many.
class HeadWriter {
 public:
  void add(Field name, std::string_view value) { fields_.insert(name, toBeast(value)); }
  void addLength(std::size_t length) {
    const fmt::format_int digits(length);
    add(Field::content_length, {digits.data(), digits.size()});
  }
  /// Without those that frame the message, or that have been added already and may not repeat.
  void addAll(const Headers& headers) {
    for (const auto& [name, value] : headers) {
      const Field field = beast::http::string_to_field(name);
      const bool frames = field == Field::content_length || field == Field::transfer_encoding ||
                          field == Field::connection;
      const bool single = field == Field::date || field == Field::content_type;
      if (!frames && !(single && fields_.count(field) != 0)) fields_.insert(field, name, value);
    }
  }
  void add(std::string_view name, std::string_view value) {
    fields_.insert(Field::unknown, toBeast(name), toBeast(value));
  }

  void writeResponse(std::string& out, int status) const {
    appendBuffers(out, Fields::writer(fields_, 11, static_cast<unsigned>(status)).get());
  }
  void writeRequest(std::string& out, std::string_view method, std::string_view target) {
    fields_.set_method_impl(toBeast(method));
    fields_.set_target_impl(toBeast(target));
    appendBuffers(out, Fields::writer(fields_, 11, beast::http::verb::unknown).get());
  }

  static void appendBuffers(std::string& out, const auto& buffers) {
    for (const boost::asio::const_buffer piece : buffers) {
      out.append(static_cast<const char*>(piece.data()), piece.size());
    }
  }

 private:
  struct Fields : beast::http::basic_fields<std::pmr::polymorphic_allocator<char>> {
    using basic_fields::basic_fields;
    using basic_fields::set_method_impl;
    using basic_fields::set_target_impl;
  };

  std::array<std::byte, 2048> storage_;
  std::pmr::monotonic_buffer_resource arena_{storage_.data(), storage_.size()};
  Fields fields_{std::pmr::polymorphic_allocator<char>(&arena_)};
};

}  // namespace

class MessageReader::Parsers {
 public:
  Parsers(std::size_t headLimit, std::size_t bodyLimit)
      : headLimit_(headLimit), bodyLimit_(bodyLimit) {}

  template <class F>
  auto visit(F call) {
    return response_ ? call(*response_) : call(*request_);
  }

  void start(Kind kind, Message& into) {
    message_ = &into;
    into.fields.clear();
    into.body.clear();
    into.method = into.target = {};
    scanned_ = 0;
    bodyBegun_ = false;
    refusal_.reset();
    if (kind == Kind::Request) {
      request_.emplace(into, refusal_);
    } else {
      response_.emplace(into, refusal_).skip(kind == Kind::ResponseToHead);
    }
    visit([&](auto& parser) {
      parser.header_limit(static_cast<std::uint32_t>(headLimit_));
      parser.body_limit(bodyLimit_);
    });
  }

  Checked<bool> readHead(ReadBuffer& input) {
    while (scanned_ == 0 && input.bytes().starts_with("\r\n")) input.consume(2);
    const Checked<std::size_t> size = sizeOfHead(input.bytes());
    if (!size) return tl::make_unexpected(size.error());
    if (*size == 0) return false;
    message_->head = input.bytes().substr(0, *size);
    input.consume(*size);
    beast::error_code error;
    put(message_->head, error);
    if (error) return refusalOf(error);
    message_->keepAlive = visit([](auto& parser) { return parser.keep_alive(); });
    return true;
  }

  Checked<bool> readBody(ReadBuffer& input) {
    // Beast 1.74 asserts that it is not asked twice about less than the shortest chunked body.
    constexpr std::size_t shortestChunkedBody = 5;
    if (!bodyBegun_ && input.bytes().size() < shortestChunkedBody && !done() &&
        visit([](auto& parser) { return parser.chunked(); })) {
      return false;
    }
    bodyBegun_ = true;
    while (!done() && !input.bytes().empty()) {
      beast::error_code error;
      const std::string_view piece = input.bytes().substr(0, headLimit_);
      input.consume(put(piece, error));
      if (error == beast::http::error::need_more) {
        if (piece.size() < headLimit_) break;
        return refuse(
            431,
            fmt::format("the limit of a chunk's header, and of trailers, is {} bytes", headLimit_));
      }
      if (error) return refusalOf(error);
    }
    return done();
  }

  bool done() {
    return visit([](auto& parser) { return parser.is_done(); });
  }

 private:
  std::size_t put(std::string_view bytes, beast::error_code& error) {
    const boost::asio::const_buffer buffer(bytes.data(), bytes.size());
    return visit([&](auto& parser) { return parser.put(buffer, error); });
  }

  /// 0 until its empty line has come.
  Checked<std::size_t> sizeOfHead(std::string_view bytes) {
    if (!bytes.empty() && bytes[0] != '\r' && !isToken(bytes.substr(0, 1))) {
      return refuse(400, bytes[0] == '\x16' ? "this port does not use TLS" : "this is not HTTP");
    }
    bytes = bytes.substr(0, headLimit_);
    for (std::size_t end = bytes.find('\n', scanned_); end != std::string_view::npos;
         end = bytes.find('\n', scanned_)) {
      if (end == scanned_ || bytes[end - 1] != '\r') return refuse(400, "lines must end in CR LF");
      if (bytes[scanned_] == ' ' || bytes[scanned_] == '\t') {
        return refuse(400, "a header may not be folded over several lines");
      }
      if (std::exchange(scanned_, end + 1) + 1 == end) return scanned_;
    }
    if (bytes.size() < headLimit_) return 0;
    return refuse(
        scanned_ == 0 ? 414 : 431,
        fmt::format("the limit of the first line and the headers is {} bytes", headLimit_));
  }

  tl::unexpected<Refusal> refusalOf(const beast::error_code& error) const {
    if (refusal_) return tl::make_unexpected(*refusal_);
    if (error == beast::http::error::body_limit) {
      return refuse(413, fmt::format("the limit of a body is {} bytes", bodyLimit_));
    }
    return refuse(400, "this is not valid HTTP/1.1: " + error.message());
  }

  std::size_t headLimit_;
  std::size_t bodyLimit_;
  Message* message_ = nullptr;
  /// Where the first line of the head that has not been checked begins.
  std::size_t scanned_ = 0;
  bool bodyBegun_ = false;
  std::optional<Refusal> refusal_;
  /// A connection only ever uses one of them.
  std::optional<Parser<true>> request_;
  std::optional<Parser<false>> response_;
};

MessageReader::MessageReader(std::size_t headLimit, std::size_t bodyLimit)
    : parsers_(std::make_unique<Parsers>(headLimit, bodyLimit)) {}
MessageReader::~MessageReader() = default;

void MessageReader::start(Kind kind, Message& into) { parsers_->start(kind, into); }
Checked<bool> MessageReader::readHead(ReadBuffer& input) { return parsers_->readHead(input); }
Checked<bool> MessageReader::readBody(ReadBuffer& input) { return parsers_->readBody(input); }
bool MessageReader::done() const { return parsers_->done(); }
bool MessageReader::endsAtClose() const {
  return parsers_->visit([](auto& parser) { return parser.need_eof(); });
}

bool areSendable(const Headers& headers, std::string_view contentType) {
  constexpr std::size_t longestName = 256;
  return isFieldValue(contentType) && std::ranges::all_of(headers, [](const auto& header) {
           return isToken(header.first) && header.first.size() <= longestName &&
                  isFieldValue(header.second);
         });
}

void writeResponseHead(std::string& out, const Response& response, const Framing& framing) {
  HeadWriter head;
  if (!framing.date.empty()) head.add(Field::date, framing.date);
  if (!response.contentType.empty()) {
    head.add(Field::content_type, response.contentType);
    head.add("X-Content-Type-Options", "nosniff");
  }
  if (framing.length) head.addLength(*framing.length);
  if (framing.chunked) head.add(Field::transfer_encoding, "chunked");
  if (framing.connection != Framing::Connection::Unsaid) {
    head.add(Field::connection,
             framing.connection == Framing::Connection::Close ? "close" : "keep-alive");
  }
  head.addAll(response.headers);
  head.writeResponse(out, response.status);
}

void writeRequestHead(std::string& out, std::string_view method, std::string_view target,
                      std::string_view host, const Headers& headers, std::size_t bodySize) {
  HeadWriter head;
  const auto isHost = [](const auto& header) { return equalsIgnoringCase(header.first, "Host"); };
  if (std::ranges::none_of(headers, isHost)) head.add(Field::host, host);
  if (bodySize != 0 || (method != "GET" && method != "HEAD")) head.addLength(bodySize);
  head.addAll(headers);
  head.writeRequest(out, method, target);
}

void writeChunk(std::string& out, std::string_view bytes) {
  if (bytes.empty()) return HeadWriter::appendBuffers(out, beast::http::make_chunk_last());
  HeadWriter::appendBuffers(
      out, beast::http::make_chunk(boost::asio::const_buffer(bytes.data(), bytes.size())));
}

std::string_view reasonOf(int status) {
  const auto known = beast::http::int_to_status(static_cast<unsigned>(status));
  return known == beast::http::status::unknown ? "Error"
                                               : fromBeast(beast::http::obsolete_reason(known));
}

std::string httpDate(std::chrono::sys_seconds time) {
  return fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", fmt::gmtime(time.time_since_epoch().count()));
}

}  // namespace perdure::http::detail
