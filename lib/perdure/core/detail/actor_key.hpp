#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace perdure::detail {

inline constexpr std::size_t maxNameSize = 255;
inline constexpr std::size_t maxKindSize = 128;

/// An actor's identity within one store, as a view of: the kind's size in one byte, the kind (empty
/// for a spawned actor), the name. Keys of one kind sort by name.
class ActorKey {
 public:
  ActorKey() = default;
  explicit ActorKey(std::string_view bytes) : bytes_(bytes) {}

  static std::string make(std::string_view kind, std::string_view name) {
    return std::string(1, static_cast<char>(kind.size())).append(kind).append(name);
  }

  /// Check this before using a key that was read from outside.
  bool valid() const {
    return !bytes_.empty() && kindSize() <= maxKindSize && bytes_.size() > 1 + kindSize() &&
           name().size() <= maxNameSize;
  }
  std::string_view bytes() const { return bytes_; }
  std::string_view kind() const { return bytes_.substr(1, kindSize()); }
  std::string_view name() const { return bytes_.substr(1 + kindSize()); }
  bool operator==(const ActorKey&) const = default;

 private:
  std::size_t kindSize() const { return static_cast<unsigned char>(bytes_[0]); }

  std::string_view bytes_;
};

/// "kind/name", or the name alone, for messages.
[[gnu::noinline]] inline std::string toString(ActorKey key) {
  std::string text(key.kind());
  if (!text.empty()) text += '/';
  return text.append(key.name());
}

}  // namespace perdure::detail

#pragma GCC visibility pop
