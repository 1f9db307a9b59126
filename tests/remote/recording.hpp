// Conversations that were recorded on the wire, and either end of which every release of that
// version must play.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <iostream>

#include "perdure/actor/detail/envelope.hpp"
#include "perdure/runtime/channel.hpp"
#include "remote/raw_peer.hpp"

namespace perdure::test {

/// A greeting or one frame, as it was on the wire.
struct Turn {
  bool fromClient = false;
  std::string bytes;
};

inline std::vector<Turn> recordedTurns(const std::string& name) {
  std::vector<Turn> turns;
  std::ifstream file(PERDURE_RECORDINGS "/" + name);
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line[0] == '#') continue;
    turns.push_back({line[0] == '>', {}});
    for (std::size_t at = 2; at < line.size(); at += 2) {
      turns.back().bytes += static_cast<char>(std::stoi(line.substr(at, 2), nullptr, 16));
    }
  }
  REQUIRE(turns.size() > 10);
  return turns;
}

/// Says one end's part, and expects the other end to say the rest.
inline void replay(const std::string& name, RawPeer& peer, bool asClient) {
  bool greeted = false;
  for (const Turn& turn : recordedTurns(name)) {
    if (turn.fromClient == asClient) {
      REQUIRE(peer.write(turn.bytes));
    } else if (std::exchange(greeted, true)) {
      REQUIRE(peer.readFrame().value() == turn.bytes.substr(detail::frameHeaderSize));
    } else {
      const detail::Hello hello = peer.readHello();
      CHECK(hello.from + " to " + hello.to == (asClient ? "server to client" : "client to server"));
      CHECK(std::ranges::none_of(hello.features, &detail::Feature::required));
    }
  }
}

/// Passes on and prints a turn for each of `speakers`. It is for a new version of the protocol: a
/// recording that has been released is never made again.
inline void record(RawPeer& toClient, RawPeer& toServer, std::string_view speakers) {
  std::size_t turn = 0;
  for (const char speaker : speakers) {
    RawPeer& from = speaker == '>' ? toClient : toServer;
    if (turn++ < 2) {
      from.readHello();
    } else {
      REQUIRE(from.readFrame());
    }
    const std::string bytes = from.takeHeard();
    (speaker == '>' ? toServer : toClient).write(bytes);
    const std::vector<unsigned char> numbers(bytes.begin(), bytes.end());
    std::cout << fmt::format("{} {:02x}\n", speaker, fmt::join(numbers, ""));
  }
}

/// Tokens and epochs are not repeatable in a real system, so these are made by hand.
class HandMadeParcel final : public detail::TrackedEnvelope {
 public:
  using TrackedEnvelope::TrackedEnvelope;
  void completed() override { back_.trySend(true); }

  /// Sends it, and resumes once it is back.
  Task<Result<bool>> travel() {
    reopen();
    route(*this);
    return back_.receive();
  }

 private:
  Channel<bool> back_{1};
};

}  // namespace perdure::test
