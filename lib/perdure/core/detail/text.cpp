#include "perdure/core/detail/text.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <iterator>
#include <optional>

namespace perdure::detail {
namespace {

struct Character {
  char32_t code;
  std::size_t size;
};

std::optional<Character> firstCharacter(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) return Character{lead, 1};
  if (size == 1 || size > 4 || size > bytes.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> size);
  for (const char next : bytes.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    code = code << 6U | static_cast<char32_t>(next & 0x3F);
  }
  static constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < least[size] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, size};
}

bool controlsLayout(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool isUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto character = firstCharacter(bytes);
    if (!character) return false;
    bytes.remove_prefix(character->size);
  }
  return true;
}

std::string printable(std::string_view bytes, std::size_t limit) {
  std::string line;
  while (!bytes.empty()) {
    const auto before = line.size();
    const auto character = firstCharacter(bytes);
    const auto piece = bytes.substr(0, character ? character->size : 1);
    if (character && !controlsLayout(character->code)) {
      line += piece == "\\" ? "\\\\" : piece;
    } else {
      for (const char byte : piece) {
        fmt::format_to(std::back_inserter(line), "\\x{:02x}", static_cast<unsigned char>(byte));
      }
    }
    if (line.size() > limit) return line.erase(before).append("...");
    bytes.remove_prefix(piece.size());
  }
  return line;
}

}  // namespace perdure::detail
