#include "perdure/workflow/detail/keys.hpp"

#include <xxhash.h>

#include <array>

#include "perdure/workflow/detail/fingerprint.hpp"

namespace perdure::workflow_detail {
namespace {

/// Hashes a sequence of parts. Each text has its length before it, so no two sequences run
/// together.
class KeyHasher {
 public:
  KeyHasher() { bytes_.clear(); }

  KeyHasher& add(std::uint64_t number) {
    std::array<char, 8> little{};
    for (char& byte : little) byte = static_cast<char>(std::exchange(number, number >> 8U));
    bytes_.append(little.data(), little.size());
    return *this;
  }
  KeyHasher& add(std::string_view text) {
    add(text.size()).bytes_.append(text);
    return *this;
  }
  KeyHasher& add(const Digest& digest) { return add(digest.high).add(digest.low); }

  static Digest of(std::string_view bytes) {
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return {hash.high64, hash.low64};
  }
  Digest finish() const { return of(bytes_); }

 private:
  /// Kept, so that a key costs no allocation (`workflow`).
  static std::string& buffer() {
    thread_local std::string bytes;
    return bytes;
  }
  std::string& bytes_ = buffer();
};

}  // namespace

Result<Digest> rootOf(std::string_view kind, std::string_view id, std::uint64_t generation,
                      const AnyValue& input) {
  const Result<std::string> canonical = input.canonicalBytes();
  if (!canonical) return fail(canonical.error());
  return KeyHasher().add(kind).add(id).add(generation).add(KeyHasher::of(*canonical)).finish();
}

Digest keyOf(const Digest& root, std::string_view branch, std::string_view name,
             std::uint64_t occurrence) {
  return KeyHasher().add(root).add(branch).add(name).add(occurrence).finish();
}

std::uint64_t mixed(std::uint64_t hash, std::uint64_t number) {
  hash = (hash + number + 1) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 32U);
}

std::uint64_t mixed(std::uint64_t hash, std::string_view text) {
  return mixed(hash, XXH3_64bits(text.data(), text.size()));
}

std::string toText(const Digest& key) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text(32, '0');
  for (unsigned i = 0; i < 16; ++i) {
    text[15 - i] = digits[(key.high >> (4 * i)) & 15U];
    text[31 - i] = digits[(key.low >> (4 * i)) & 15U];
  }
  return text;
}

}  // namespace perdure::workflow_detail
