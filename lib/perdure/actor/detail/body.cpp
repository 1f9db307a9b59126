#include "perdure/actor/detail/body.hpp"

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/transcode.hpp"

namespace perdure::detail {
namespace {

constinit thread_local std::string_view originBeingDecoded;

struct DecodingFrom {
  explicit DecodingFrom(std::string_view peer) { originBeingDecoded = peer; }
  ~DecodingFrom() { originBeingDecoded = {}; }
};

tl::unexpected<Error> notEncodable() {
  return fail(ErrorCode::Invalid,
              "a value cannot be stored or leave its process unless its type has PERDURE_RECORD or "
              "a Codec");
}

Result<BodyPtr> convertFor(Purpose purpose, BodyPtr body, const ValueType& wanted) {
  if (body != nullptr && body->type() == &wanted) return body;
  if (body == nullptr || body->type() != nullptr) {
    return fail(ErrorCode::Invalid, "the sender and the receiver disagree on the type of a value");
  }
  if (wanted.schema == nullptr) return notEncodable();
  const auto& encoded = static_cast<const EncodedBody&>(*body);
  const Schema& ours = wanted.schema();
  // What this process has encoded needs no mapping (`deliver`).
  if (&encoded.written == &ours && encoded.origin.view().empty())
    return wanted.decode(encoded.bytes.view());
  PERDURE_GET(const Mapping* mapping, mappingOf(encoded.written, ours, purpose));
  return decodeMapped(wanted, *mapping, encoded.bytes.view(), encoded.origin.view());
}

}  // namespace

std::string makeOrigin(std::string_view peer, std::string_view ourName) {
  return std::string(peer).append("/").append(ourName);
}

std::string_view peerMeantBy(std::string_view written) {
  if (originBeingDecoded.empty()) return written;
  const std::size_t slash = originBeingDecoded.find('/');
  if (written.empty()) return originBeingDecoded.substr(0, slash);
  return written == originBeingDecoded.substr(slash + 1) ? std::string_view() : written;
}

std::string_view originOfDecoding() { return originBeingDecoded; }

const Schema* Body::schema() const {
  if (type_ == nullptr) return &static_cast<const EncodedBody*>(this)->written;
  return type_->schema != nullptr ? &type_->schema() : nullptr;
}

Result<void> Body::encode(std::string& out) const {
  if (type_ == nullptr) {
    out.append(static_cast<const EncodedBody*>(this)->bytes.view());
    return {};
  }
  if (type_->encode == nullptr) return notEncodable();
  try {
    type_->encode(value_, out);
    return {};
  } catch (...) {
    return fail(ErrorCode::Invalid, "cannot encode " + std::string(schema()->name()) + ": " +
                                        describe(std::current_exception()));
  }
}

[[gnu::noinline]] Answer::Answer(Error&& failure)
    : error(std::make_unique<Error>(std::move(failure))) {}
[[gnu::noinline]] Answer::Answer(const Error& failure) : error(std::make_unique<Error>(failure)) {}

std::string_view cppNameOf(const ValueType& type) {
  std::string_view signature = type.signature();
  signature.remove_prefix(signature.find("T = ") + 4);
  return signature.substr(0, signature.rfind(']'));
}

Result<BodyPtr> decodeMapped(const ValueType& type, const Mapping& mapping, std::string_view bytes,
                             std::string_view origin) {
  const DecodingFrom decoding(origin);
  if (!mapping.transcodes) return type.decode(bytes);
  std::string buffer;
  PERDURE_GET(bytes, transcode(mapping, bytes, buffer));
  return type.decode(bytes);
}

Result<BodyPtr> convert(BodyPtr body, const ValueType& wanted) {
  return convertFor(Purpose::EventOrMessage, std::move(body), wanted);
}

Result<BodyPtr> convertReply(BodyPtr body, const ValueType& wanted) {
  return convertFor(Purpose::Reply, std::move(body), wanted);
}

}  // namespace perdure::detail
