// Any bytes from a beanstalk client, whole and in pieces.
#include <vector>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/queue/detail/beanstalk/parser.hpp"
#include "perdure/queue/detail/names.hpp"

namespace {

using perdure::detail::invariant;
using namespace perdure::queue::detail::beanstalk;

constexpr std::size_t maxJobSize = 100;

std::vector<Command> parseInPieces(std::string_view bytes, std::size_t pieceSize) {
  Parser parser(maxJobSize);
  std::vector<Command> commands;
  while (!bytes.empty()) {
    auto piece = bytes.substr(0, pieceSize);
    bytes.remove_prefix(piece.size());
    while (auto command = parser.next(piece)) commands.push_back(std::move(*command));
    invariant(piece.empty(), "the parser takes all that it is given");
  }
  return commands;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data) + 1, size - 1);
  const auto commands = parseInPieces(bytes, size);
  invariant(commands == parseInPieces(bytes, 1 + data[0] % 16),
            "how bytes are split is immaterial");
  for (const auto& command : commands) {
    invariant(command.text.size() <= std::max(maxJobSize, perdure::queue::detail::maxNameSize),
              "no more is kept than a job or a name");
    if (!command.refusal.empty()) continue;
    invariant(command.verb != Verb::None, "a line is a command or is refused");
    invariant(command.verb == Verb::Put
                  ? command.text.size() == command.count
                  : command.text.empty() || perdure::queue::detail::isQueueName(command.text),
              "a body has its stated size, and a name is valid");
  }
  return 0;
}
