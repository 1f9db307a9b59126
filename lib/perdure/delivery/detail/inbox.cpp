#include "perdure/delivery/detail/inbox.hpp"

#include <algorithm>
#include <utility>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"
#include "perdure/delivery/detail/exactly_once.hpp"

namespace perdure::detail {
namespace {

[[gnu::noinline]] void probeUnhandled(Verdict verdict) {
  switch (verdict) {
    case Verdict::Failed:
      return probe<"delivery: a fence stops one from an earlier epoch">();
    case Verdict::InProgress:
      return probe<"delivery: a duplicate arrives while the first is being handled">();
    case Verdict::Deferred:
      return probe<"delivery: one arrives before its predecessor">();
    case Verdict::Confirmed:
      return probe<"delivery: a duplicate of a confirmed one arrives">();
    case Verdict::Rejected:
      return probe<"delivery: a duplicate of a rejected one arrives">();
    case Verdict::PartlyDone:
      return probe<"delivery: a duplicate of a partly done one arrives">();
  }
}

}  // namespace

[[gnu::flatten]] void Inbox::Receipt::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Receipt).id(consumed);
}

void Inbox::KeptVerdict::write(std::string& frames) const {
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
  invariant(!receipt.anyOpen(), "a receipt is kept while one of its deliveries is being handled");
  receipts_.erase(receipt);
  delete &receipt;
}

void Inbox::Receipt::markOpen(std::uint64_t sequence) {
  if (!anyOpen() || open.back() < sequence) return open.push_back(sequence);
  const auto first = open.begin() + static_cast<std::ptrdiff_t>(firstOpen);
  open.insert(std::lower_bound(first, open.end(), sequence), sequence);
}

Inbox::Judgement Inbox::judge(const Transmission& transmission) {
  const auto& [id, predecessor, origin] = transmission;
  Receipt* receipt = find(id.token);
  Arrived message{
      .fenced = origin.epoch != 0 && hasConsumed({origin.epoch + 1, fenceToken(origin)}),
      .inProgress = receipt != nullptr && receipt->isOpen(id.sequence)};
  std::string_view reason;
  if (receipt != nullptr && id.sequence <= receipt->consumed.sequence) {
    if (const auto kept = receipt->verdicts.find(id.sequence); kept != receipt->verdicts.end()) {
      message.earlier = kept->second.verdict;
      reason = kept->second.reason;
    } else if (id.sequence >= receipt->since) {
      message.earlier = Verdict::Confirmed;
    }
  }
  if (!transmission.isFirst()) {
    const Receipt* before =
        sameToken(predecessor.token, id.token) ? receipt : find(predecessor.token);
    message.predecessorMissing =
        before == nullptr || before->consumed.sequence < predecessor.sequence;
  }

  if (const std::optional<Verdict> verdict = decide(message)) {
    probeUnhandled(*verdict);
    return {verdict, reason};
  }
  if (receipt == nullptr) {
    receipt = &findOrAdd(id.token);
    if (memory_ == Memory::Fleeting) receipt->since = id.sequence;
  }
  receipt->markOpen(id.sequence);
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
  invariant(verdict == Verdict::Rejected || verdict == Verdict::PartlyDone,
            "the watermark stands for Confirmed, and no other verdict is final");
  const auto [place, added] = findOrAdd(id.token).verdicts.try_emplace(id.sequence);
  verdicts_ += added ? 1 : 0;
  place->second.id = id;
  place->second.verdict = verdict;
  place->second.reason = reason;
  return place->second;
}

void Inbox::close(const RawId& id) {
  Receipt* found = find(id.token);
  invariant(found != nullptr && found->anyOpen(), "only a delivery that is open is closed");
  Receipt& receipt = *found;
  auto& open = receipt.open;
  const auto first = open.begin() + static_cast<std::ptrdiff_t>(receipt.firstOpen);
  if (*first != id.sequence) {
    const auto place = std::lower_bound(first, open.end(), id.sequence);
    invariant(place != open.end() && *place == id.sequence, "a delivery is closed once");
    open.erase(place);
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
  auto& verdicts = receipt->verdicts;
  verdicts_ -= verdicts.size();
  verdicts.erase(verdicts.begin(), verdicts.upper_bound(upTo.sequence));
  verdicts_ += verdicts.size();
  if (receipt->consumed.sequence <= upTo.sequence && !receipt->anyOpen() && verdicts.empty()) {
    erase(*receipt);
  }
  return size() != before ? Released::Something : Released::Nothing;
}

}  // namespace perdure::detail
