#include "perdure/delivery/detail/inbox.hpp"

#include <algorithm>
#include <utility>

namespace perdure::detail {

void Inbox::Receipt::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Receipt).id(consumed);
}

void Inbox::Rejection::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Rejection).id(id).rest(reason);
}

bool Inbox::Receipt::isOpen(std::uint64_t sequence) const {
  return anyOpen() && sequence <= open.back() &&
         std::ranges::binary_search(std::span(open).subspan(firstOpen), sequence);
}

Inbox::Receipt* Inbox::find(const Token& token) const {
  return receipts_.find(token[0],
                        [&](const Receipt& each) { return sameToken(each.consumed.token, token); });
}

Inbox::Receipt& Inbox::findOrAdd(const Token& token) {
  if (Receipt* known = find(token)) return *known;
  auto* added = new Receipt;
  added->consumed.token = token;
  receipts_.insert(*added);
  return *added;
}

void Inbox::erase(Receipt& receipt) {
  receipts_.erase(receipt);
  delete &receipt;
}

Inbox::Judgement Inbox::judge(const Transmission& transmission) {
  const auto& [id, predecessor] = transmission;
  Receipt* receipt = find(id.token);
  if (receipt != nullptr) {
    if (receipt->isOpen(id.sequence)) return {Verdict::InProgress, {}};
    if (id.sequence <= receipt->consumed.sequence) {
      const auto rejection = receipt->rejections.find(id.sequence);
      if (rejection != receipt->rejections.end()) {
        return {Verdict::Rejected, rejection->second.reason};
      }
      if (id.sequence >= receipt->since) return {Verdict::Confirmed, {}};
    }
  }
  if (!transmission.isFirst()) {
    const Receipt* before =
        sameToken(predecessor.token, id.token) ? receipt : find(predecessor.token);
    if (before == nullptr || before->consumed.sequence < predecessor.sequence) {
      return {Verdict::Deferred, {}};
    }
  }
  if (receipt == nullptr) {
    receipt = &findOrAdd(id.token);
    if (memory_ == Memory::Fleeting) receipt->since = id.sequence;
  }
  auto& open = receipt->open;
  const auto first = open.begin() + static_cast<std::ptrdiff_t>(receipt->firstOpen);
  const bool newest = !receipt->anyOpen() || open.back() < id.sequence;
  open.insert(newest ? open.end() : std::lower_bound(first, open.end(), id.sequence), id.sequence);
  return {};
}

Fact& Inbox::consume(const RawId& id) {
  Receipt& receipt = findOrAdd(id.token);
  receipt.consumed.sequence = std::max(receipt.consumed.sequence, id.sequence);
  return receipt;
}

Fact& Inbox::reject(const RawId& id, std::string_view reason) {
  const auto [place, added] = findOrAdd(id.token).rejections.try_emplace(id.sequence);
  rejections_ += added ? 1 : 0;
  place->second.id = id;
  place->second.reason = reason;
  return place->second;
}

std::optional<RawId> Inbox::close(const RawId& id) {
  Receipt& receipt = *find(id.token);
  auto& open = receipt.open;
  const auto first = open.begin() + static_cast<std::ptrdiff_t>(receipt.firstOpen);
  if (*first != id.sequence) {
    open.erase(std::lower_bound(first, open.end(), id.sequence));
  } else if (++receipt.firstOpen * 2 >= open.size()) {
    open.erase(open.begin(), first + 1);
    receipt.firstOpen = 0;
  }
  if (receipt.anyOpen()) return std::nullopt;
  if (receipt.consumed.sequence == 0) {
    erase(receipt);
  } else if (receipt.releasedEarly != 0) {
    return RawId{std::exchange(receipt.releasedEarly, 0), id.token};
  }
  return std::nullopt;
}

bool Inbox::release(const RawId& upTo) {
  Receipt* receipt = find(upTo.token);
  if (receipt == nullptr) return false;
  if (receipt->anyOpen()) receipt->releasedEarly = std::max(receipt->releasedEarly, upTo.sequence);
  const std::size_t before = size();
  auto& rejections = receipt->rejections;
  rejections_ -= rejections.size();
  rejections.erase(rejections.begin(), rejections.upper_bound(upTo.sequence));
  rejections_ += rejections.size();
  if (receipt->consumed.sequence <= upTo.sequence && !receipt->anyOpen() && rejections.empty()) {
    erase(*receipt);
  }
  return size() != before;
}

}  // namespace perdure::detail
