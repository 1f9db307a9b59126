#include "perdure/queue/detail/digest.hpp"

#include <xxhash.h>

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

namespace perdure::queue::detail {
namespace {

std::uint64_t hashContent(std::uint64_t id, std::string_view body, std::string_view key,
                          Timestamp sentAt) {
  const std::array<std::uint64_t, 4> parts{
      id, XXH3_64bits(body.data(), body.size()),
      key.empty() ? 0 : XXH3_64bits(key.data(), key.size()),
      static_cast<std::uint64_t>(sentAt.time_since_epoch().count())};
  return XXH3_64bits(parts.data(), sizeof parts);
}

/// Odd, so that multiplying by it loses no bit.
std::uint64_t weightAt(std::size_t index) { return 2 * index + 1; }

void addToDigest(Digest& digest, std::size_t index, std::uint64_t hash) {
  digest.sum += hash;
  digest.weightedSum += weightAt(index) * hash;
}

}  // namespace

Digest digestOf(const Sent& event) {
  Digest digest;
  for (std::size_t i = 0; i < event.messages.size(); ++i) {
    const auto& message = event.messages[i];
    addToDigest(digest, i, hashContent(event.firstId + i, message.body, message.key, event.at));
  }
  return digest;
}

Digest digestOf(const std::vector<Content>& contents) {
  Digest digest;
  for (std::size_t i = 0; i < contents.size(); ++i) {
    const auto& content = contents[i];
    addToDigest(digest, i, hashContent(content.id, content.body, content.key, content.sentAt));
  }
  return digest;
}

std::vector<Content> contentsOf(Change change) {
  if (auto* rewritten = std::get_if<Rewritten>(&change)) return std::move(rewritten->contents);
  std::vector<Content> contents;
  if (auto* sent = std::get_if<Sent>(&change)) {
    contents.reserve(sent->messages.size());
    for (auto& message : sent->messages) {
      contents.push_back({sent->firstId + contents.size(), std::move(message.body),
                          std::move(message.key), sent->at});
    }
  }
  return contents;
}

std::vector<Content> intactContentsOf(Change change) {
  std::optional<Digest> stored;
  if (const auto* sent = std::get_if<Sent>(&change)) stored = sent->digest;
  if (const auto* rewritten = std::get_if<Rewritten>(&change)) stored = rewritten->digest;
  if (!stored) return {};
  auto contents = contentsOf(std::move(change));
  const Digest found = digestOf(contents);
  const std::uint64_t plain = found.sum - stored->sum;
  const std::uint64_t weighted = found.weightedSum - stored->weightedSum;
  // Where only one sum differs, it is that sum which is damaged.
  if (plain == 0 || weighted == 0) return contents;
  for (std::size_t i = 0; i < contents.size(); ++i) {
    if (weightAt(i) * plain != weighted) continue;
    contents.erase(contents.begin() + static_cast<std::ptrdiff_t>(i));
    return contents;
  }
  return {};
}

}  // namespace perdure::queue::detail
