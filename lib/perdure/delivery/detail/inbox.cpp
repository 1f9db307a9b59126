#include "perdure/delivery/detail/inbox.hpp"

#include <algorithm>
#include <utility>

namespace perdure::detail {

void Inbox::Receipt::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Receipt).id(consumed);
}

void Inbox::Exception::write(std::string& frames) const {
  const bool rejected = verdict == Verdict::Rejected;
  LedgerWriter(frames, rejected ? LedgerTag::Rejection : LedgerTag::PartlyDone).id(id).rest(reason);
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
  const auto& [id, predecessor, origin] = transmission;
  if (origin.epoch != 0 && hasConsumed({origin.epoch + 1, fenceToken(origin)})) {
    return {Verdict::Failed, {}};
  }
  Receipt* receipt = find(id.token);
  if (receipt != nullptr) {
    if (receipt->isOpen(id.sequence)) return {Verdict::InProgress, {}};
    if (id.sequence <= receipt->consumed.sequence) {
      const auto exception = receipt->exceptions.find(id.sequence);
      if (exception != receipt->exceptions.end()) {
        return {exception->second.verdict, exception->second.reason};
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

bool Inbox::hasConsumed(const RawId& id) const {
  const Receipt* receipt = find(id.token);
  return receipt != nullptr && id.sequence <= receipt->consumed.sequence;
}

LedgerEntry& Inbox::consume(const RawId& id) {
  Receipt& receipt = findOrAdd(id.token);
  receipt.consumed.sequence = std::max(receipt.consumed.sequence, id.sequence);
  return receipt;
}

LedgerEntry& Inbox::remember(const RawId& id, Verdict verdict, std::string_view reason) {
  const auto [place, added] = findOrAdd(id.token).exceptions.try_emplace(id.sequence);
  exceptions_ += added ? 1 : 0;
  place->second.id = id;
  place->second.verdict = verdict;
  place->second.reason = reason;
  return place->second;
}

void Inbox::close(const RawId& id) {
  Receipt& receipt = *find(id.token);
  auto& open = receipt.open;
  const auto first = open.begin() + static_cast<std::ptrdiff_t>(receipt.firstOpen);
  if (*first != id.sequence) {
    open.erase(std::lower_bound(first, open.end(), id.sequence));
  } else if (++receipt.firstOpen * 2 >= open.size()) {
    open.erase(open.begin(), first + 1);
    receipt.firstOpen = 0;
  }
  if (!receipt.anyOpen() && receipt.consumed.sequence == 0) erase(receipt);
}

Inbox::Released Inbox::release(const RawId& upTo) {
  Receipt* receipt = find(upTo.token);
  if (receipt == nullptr) return Released::Nothing;
  if (receipt->anyOpen() && receipt->open[receipt->firstOpen] <= upTo.sequence) {
    return Released::NotYet;
  }
  const std::size_t before = size();
  auto& exceptions = receipt->exceptions;
  exceptions_ -= exceptions.size();
  exceptions.erase(exceptions.begin(), exceptions.upper_bound(upTo.sequence));
  exceptions_ += exceptions.size();
  if (receipt->consumed.sequence <= upTo.sequence && !receipt->anyOpen() && exceptions.empty()) {
    erase(*receipt);
  }
  return size() != before ? Released::Something : Released::Nothing;
}

}  // namespace perdure::detail
