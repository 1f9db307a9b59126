// What frames hold once the handshake is over. docs/wire-protocol.md has the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/core/detail/wire.hpp"
#include "perdure/remote/detail/connection.hpp"

namespace perdure::detail {

/// The numbers are sent between nodes. Others are for features, and only for those in use.
enum class Item : std::uint8_t {
  // These three set state of the connection that later items refer to.
  Describe = 1,
  To = 2,
  Token = 3,
  // Requests. Each holds a slot until its one answer.
  Tell = 4,
  Send = 5,
  Ask = 6,
  Deliver = 7,
  Release = 8,
  // Answers.
  Done = 9,
  Reply = 10,
  Failure = 11,

  Cancel = 12,
  Nudge = 13,

  // Between the nodes of one journal. Relay wraps a request, and Bounce is an answer.
  Relay = 14,
  Bounce = 15,
  Stop = 16,
  Join = 17,

  /// The first item of each direction.
  Store = 18,
  /// Applies to the later deliveries and releases.
  Origin = 19,
  /// A request.
  KeyedAsk = 20,
};

/// What the requests of one direction may hold between them, until they are answered.
inline constexpr std::size_t maxOpenRequests = std::size_t{1} << 18U;
inline constexpr std::size_t maxOpenBytes = std::size_t{256} << 20U;

/// The descriptions that one direction of a connection has carried.
class DescriptionBudget {
 public:
  Result<void> spend(std::string_view description);

 private:
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
};

/// A body that is ready to end an item.
struct Payload {
  std::uint32_t type = 0;
  std::string_view bytes;
};

class ItemWriter {
 public:
  explicit ItemWriter(Connection& connection) : connection_(connection) {}

  Connection& connection() const { return connection_; }
  FrameWriter& start(Item item) {
    return connection_.item().number(static_cast<std::uint8_t>(item));
  }
  /// Encodes `body`, and describes its type if this connection has not yet. The bytes last until
  /// the next call, and no longer than the body.
  Result<Payload> prepare(const Body& body);

 private:
  Result<std::uint32_t> numberOf(const Schema& schema);

  Connection& connection_;
  std::unordered_map<const Schema*, std::uint32_t> numbers_;
  const Schema* lastSchema_ = nullptr;
  std::uint32_t lastNumber_ = 0;
  DescriptionBudget budget_;
  std::string scratch_;
};

/// Like WireReader, it throws MalformedBytes for what the protocol does not allow.
class BodyReader {
 public:
  explicit BodyReader(std::string origin) : origin_(std::move(origin)) {}

  void readDescription(WireReader& in);
  Payload readPayload(WireReader& in) const;
  /// Fails if this build cannot use the description, which is no fault of the connection.
  Result<BodyPtr> bodyOf(const Payload& payload) const { return bodyOf(payload, origin_); }
  /// For a relayed body, whose references are those of `origin`, or this node's if that is empty.
  Result<BodyPtr> bodyOf(const Payload& payload, std::string_view origin) const;

 private:
  std::string origin_;
  std::vector<Result<const Schema*>> types_;
  DescriptionBudget budget_;
};

}  // namespace perdure::detail
