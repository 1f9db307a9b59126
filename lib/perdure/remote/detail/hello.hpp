// What each end of a connection says first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/time.hpp"
#include "perdure/remote/detail/frame.hpp"

namespace perdure::detail {

inline constexpr std::uint32_t protocolVersion = 2;
inline constexpr std::size_t maxNodeNameSize = 120;

/// An addition to the protocol. It is in use on a connection if both ends list it.
struct Feature {
  std::string name;
  /// Whether to refuse a peer that lacks it.
  bool required = false;
};

struct Hello {
  /// The numbers are sent between nodes.
  enum class Answer : std::uint8_t {
    Welcome = 0,
    Refused = 1,
    /// Both ends dialled at once, and the other connection is the one to keep.
    Crossed = 2,
  };

  /// The speaker's name, or `anonymousName`.
  std::string from{};
  /// What the speaker calls the other end.
  std::string to{};
  /// Drawn when the speaker starts.
  std::uint64_t life = 0;
  /// Counts the greetings of that life, so that one which a later one has overtaken can be refused.
  std::uint64_t serial = 0;
  /// The silence after which the speaker closes the connection.
  Duration patience{};
  std::vector<Feature> features{};
  Answer answer = Answer::Welcome;
  std::string reason{};
};

/// With the preamble that carries the version.
void writeHello(FrameWriter& out, const Hello& hello);

/// Reads the preamble and the first frame.
class HelloReader {
 public:
  /// Nothing until enough has arrived. Garbage is refused at its first byte.
  Result<std::optional<Hello>> read(FrameReader& in);

 private:
  bool pastPreamble_ = false;
};

/// The names that both list, or an error that names one that is required and missing.
Result<std::vector<std::string>> agreeOnFeatures(const std::vector<Feature>& ours,
                                                 const std::vector<Feature>& theirs);

/// What a node without a name goes by.
std::string anonymousName(std::uint64_t identity);
inline bool isAnonymous(std::string_view name) { return name.starts_with('~'); }
/// A peer's name of the form "host:port" stands for whichever node answers.
inline bool isAlias(std::string_view name) { return name.find(':') != std::string_view::npos; }

Result<void> checkNodeName(std::string_view name);
/// A node's name or an alias.
Result<void> checkPeerName(std::string_view name);

}  // namespace perdure::detail
