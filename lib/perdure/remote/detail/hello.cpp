#include "perdure/remote/detail/hello.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "perdure/core/detail/address.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/core/detail/wire.hpp"
#include "perdure/runtime/detail/endpoint.hpp"

namespace perdure::detail {
namespace {

constexpr std::string_view protocolMagic = "perdure\n";
constexpr std::size_t preambleSize = protocolMagic.size() + sizeof protocolVersion;
constexpr std::size_t maxHelloSize = 4096;
constexpr std::size_t maxReasonSize = 1000;
constexpr std::chrono::milliseconds mostPatience = std::chrono::hours(24);

bool isSpelledWith(std::string_view name, std::string_view punctuation) {
  return !name.empty() && name.size() <= maxNodeNameSize &&
         std::ranges::all_of(name, [&](char each) {
           return (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z') ||
                  (each >= '0' && each <= '9') || punctuation.find(each) != std::string_view::npos;
         });
}

/// False until all of it has arrived.
Result<bool> readPreamble(FrameReader& in) {
  const std::string_view bytes = in.pending();
  if (!protocolMagic.starts_with(bytes.substr(0, protocolMagic.size()))) {
    const bool tls = bytes[0] == '\x15' || bytes[0] == '\x16';  // an alert, or a handshake
    return fail(ErrorCode::Invalid,
                tls ? "one end uses TLS and the other does not; configure both alike"
                    : "the peer does not speak Perdure's protocol");
  }
  if (bytes.size() < preambleSize) return false;
  std::uint32_t version = 0;
  std::memcpy(&version, bytes.data() + protocolMagic.size(), sizeof version);
  if (version != protocolVersion) {
    return fail(ErrorCode::Invalid,
                fmt::format("protocol version {} is unknown to a node that speaks version {}; "
                            "upgrade the older one",
                            version, protocolVersion));
  }
  in.skip(preambleSize);
  return true;
}

// What follows the known fields belongs to features that this build lacks.
Result<Hello> parseHello(std::string_view frame) {
  Hello hello;
  try {
    WireReader in(frame);
    hello.answer = static_cast<Hello::Answer>(in.varint(2));
    hello.reason = in.delimited();
    hello.from = in.delimited();
    hello.to = in.delimited();
    hello.life = in.fixed<std::uint64_t>();
    hello.serial = in.varint();
    hello.patience = std::chrono::milliseconds(in.varint(mostPatience.count()));
    for (auto count = in.varint(); count > 0; --count) {
      std::string name(in.delimited());
      hello.features.push_back({std::move(name), in.varint(1) == 1});
    }
  } catch (const MalformedBytes& error) {
    return fail(ErrorCode::Corrupt, fmt::format("the greeting is malformed: {}", error.what()));
  }
  if (hello.answer == Hello::Answer::Welcome) {
    if (hello.to.size() > maxPeerSize) return fail(ErrorCode::Corrupt, "a name is too long");
    PERDURE_DO(checkNodeName(std::string_view(hello.from).substr(isAnonymous(hello.from) ? 1 : 0)));
  }
  return hello;
}

}  // namespace

void writeHello(FrameWriter& out, const Hello& hello) {
  out.raw(protocolMagic);
  out.raw({reinterpret_cast<const char*>(&protocolVersion), sizeof protocolVersion});
  const auto patience = std::chrono::duration_cast<std::chrono::milliseconds>(hello.patience);
  out.item()
      .number(static_cast<std::uint8_t>(hello.answer))
      .bytes(std::string_view(hello.reason).substr(0, maxReasonSize))
      .bytes(hello.from)
      .bytes(hello.to)
      .fixed(hello.life)
      .number(hello.serial)
      .number(std::min(patience, mostPatience).count())
      .number(hello.features.size());
  for (const Feature& each : hello.features) out.bytes(each.name).number(each.required ? 1 : 0);
  out.seal();
}

Result<std::optional<Hello>> HelloReader::read(FrameReader& in) {
  if (!pastPreamble_) {
    PERDURE_GET(pastPreamble_, readPreamble(in));
    if (!pastPreamble_) return std::nullopt;
  }
  PERDURE_GET(const auto frame, in.next(maxHelloSize));
  if (!frame) return std::nullopt;
  PERDURE_GET(Hello hello, parseHello(*frame));
  return hello;
}

Result<std::vector<std::string>> agreeOnFeatures(const std::vector<Feature>& ours,
                                                 const std::vector<Feature>& theirs) {
  std::vector<std::string> common;
  for (const auto& [listed, other] : {std::pair(&ours, &theirs), std::pair(&theirs, &ours)}) {
    for (const Feature& feature : *listed) {
      if (std::ranges::find(*other, feature.name, &Feature::name) != other->end()) {
        if (listed == &ours) common.push_back(feature.name);
      } else if (feature.required) {
        return fail(ErrorCode::Invalid,
                    fmt::format("one end needs the feature \"{}\", which the other lacks; upgrade "
                                "the older one",
                                printable(feature.name, maxNodeNameSize)));
      }
    }
  }
  return common;
}

std::string anonymousName(std::uint64_t identity) { return fmt::format("~{:016x}", identity); }

Result<void> checkNodeName(std::string_view name) {
  // To OpenSSL a leading dot means any name under that domain.
  if (isSpelledWith(name, "._-") && name[0] != '.') return {};
  return fail(ErrorCode::Invalid,
              fmt::format("\"{}\" cannot name a node: use 1 to {} letters, digits, '-', '_' and "
                          "'.', with no '.' first",
                          printable(name, 2 * maxNodeNameSize), maxNodeNameSize));
}

Result<void> checkPeerName(std::string_view name) {
  if (isSpelledWith(name, "._-:[]%") && name[0] != '.' && splitAddress(name)) return {};
  return checkNodeName(name);
}

}  // namespace perdure::detail
