// Any bytes, as what a server or a client receives, and as each header and URL that is parsed.
#include "perdure/core/detail/invariant.hpp"
#include "perdure/http/client.hpp"
#include "perdure/http/detail/json_body.hpp"
#include "perdure/http/detail/route_table.hpp"
#include "perdure/http/detail/syntax.hpp"
#include "perdure/http/detail/url.hpp"
#include "perdure/http/detail/wire.hpp"

namespace {

using namespace perdure::http::detail;

/// The messages that `bytes` hold when they arrive in pieces of that size, up to the first refusal.
std::vector<std::string> messagesIn(std::string_view bytes, std::size_t piece,
                                    MessageReader::Kind kind) {
  constexpr std::size_t bodyLimit = 64;
  MessageReader reader(512, bodyLimit);
  Message message;
  ReadBuffer input;
  const auto readPart = [&](auto read) {
    while (true) {
      const Checked<bool> whole = (reader.*read)(input);
      invariant(message.body.size() <= bodyLimit, "a body keeps to its limit");
      if (!whole || *whole || bytes.empty()) return whole.value_or(false);
      input.append(bytes.substr(0, piece));
      bytes.remove_prefix(std::min(piece, bytes.size()));
    }
  };
  std::vector<std::string> messages;
  reader.start(kind, message);
  while (readPart(&MessageReader::readHead) && readPart(&MessageReader::readBody)) {
    for (const Message::Field& field : message.fields) {
      invariant(field.value.begin + field.value.size <= message.head.size() &&
                    isToken(message[field.name]) && isFieldValue(message[field.value]),
                "a header lies in the head, and has no line break");
    }
    messages.push_back(message.head + message.body);
    reader.start(kind, message);
  }
  return messages;
}

void parseAsText(std::string_view text) {
  std::string decoded;
  invariant(percentDecode(perdure::http::percentEncode(text), decoded) && decoded == text,
            "percent-encoding keeps any bytes");
  if (const auto key = parseIdempotencyKey(text)) {
    invariant(parseIdempotencyKey(quoteIdempotencyKey(*key)) == key, "a key can be sent on");
  }
  if (const auto url = resolveUrl(*parseUrl("https://a/b/c?d"), text)) {
    const auto again = parseUrl(url->origin() + url->target);
    invariant(again && again->address() == url->address() && again->target == url->target,
              "a URL reads as it is written");
  }
  static_cast<void>(parseAuthority(text));
  static_cast<void>(formDecoded(text));
  static_cast<void>(bodyAsUtf8(text, text, decoded));

  RouteTable routes;
  for (const std::string_view pattern :
       std::array<std::string_view, 3>{"/a/{b}/c", "/a/{b...}", text}) {
    static_cast<void>(routes.add({"GET", std::string(pattern), {}}));
  }
  RouteTable::Parameters parameters;
  const auto match = routes.find("GET", text, parameters);
  invariant(!match || !match->entry || parameters.size() == match->entry->parameters.size(),
            "a match has each parameter of its route");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  parseAsText(text);
  // Mutation seldom finds a whole head, so the input is also tried as what follows a good start.
  for (const std::string start : {"", "POST / HTTP/1.1\r\n", "HTTP/1.1 200 OK\r\n",
                                  "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"}) {
    const auto kind =
        start.starts_with("HTTP") ? MessageReader::Kind::Response : MessageReader::Kind::Request;
    const std::string bytes = start + text;
    invariant(messagesIn(bytes, 1, kind) == messagesIn(bytes, bytes.size(), kind),
              "messages do not depend on how their bytes are split");
  }
  return 0;
}
