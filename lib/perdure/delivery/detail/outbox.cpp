#include "perdure/delivery/detail/outbox.hpp"

#include <xxhash.h>

#include <algorithm>

namespace perdure::detail {
namespace {

constexpr std::size_t windowBytes = std::size_t{16} << 20;
constexpr std::size_t eighths = 8;

std::uint64_t hashOf(Address address) {
  return XXH3_64bits(address.bytes().data(), address.bytes().size());
}

}  // namespace

void Outgoing::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::Deliver)
      .id(id)
      .time(created)
      .bytes(lane->destination().bytes())
      .fixed(type)
      .rest(payload.view());
}

Outgoing* Lane::next(std::size_t window) const {
  if (stopped_ || cursor_ == nullptr) return nullptr;
  if (sent_ == 0) return cursor_;
  const std::size_t allowed = allowance_ == 0 ? window : std::min(window, allowance_ / eighths);
  return sent_ < allowed && unanswered_ < window && sentBytes_ < windowBytes ? cursor_ : nullptr;
}

Transmission Lane::transmit() {
  Outgoing& delivery = *cursor_;
  cursor_ = queue_.after(delivery);
  delivery.sent = true;
  ++delivery.serial;
  ++delivery.attempts;
  ++delivery.unanswered;
  ++unanswered_;
  ++sent_;
  sentBytes_ += delivery.payload.view().size();
  const Outgoing* before = queue_.before(delivery);
  return {delivery.id, before != nullptr ? before->id : RawId{}};
}

void Lane::goBackTo(Outgoing& delivery) {
  for (Outgoing* each = &delivery; each != cursor_; each = queue_.after(*each)) {
    each->sent = false;
    --sent_;
    sentBytes_ -= each->payload.view().size();
  }
  cursor_ = &delivery;
}

void Lane::rewind() {
  stopped_ = false;
  if (Outgoing* oldest = queue_.front()) goBackTo(*oldest);
}

void Lane::append(Outgoing& delivery) {
  queue_.pushBack(delivery);
  ++size_;
  if (cursor_ == nullptr) cursor_ = &delivery;
}

void Lane::takeOut(Outgoing& delivery) {
  Outgoing* following = queue_.after(delivery);
  prefetchAfter(delivery);
  if (cursor_ == &delivery) cursor_ = following;
  if (delivery.sent) {
    --sent_;
    sentBytes_ -= delivery.payload.view().size();
  }
  unanswered_ -= delivery.unanswered;
  --size_;
  if (allowance_ != 0) ++allowance_;
  delivery.Link<Lane>::unlink();
}

Outbox::~Outbox() {
  lanes_.deleteAll();
  deliveries_.deleteAll();
}

Lane* Outbox::findLane(Address destination) const {
  return lanes_.find(hashOf(destination),
                     [&](const Lane& lane) { return lane.destination() == destination; });
}

Outgoing* Outbox::findSequence(std::uint64_t sequence) const {
  return deliveries_.find(sequence, [](const Outgoing&) { return true; });
}

Outgoing* Outbox::find(const RawId& id) const {
  return deliveries_.find(id.sequence, [&](const Outgoing& each) { return each.id == id; });
}

Outgoing& Outbox::add(Address destination, const RawId& id, std::uint64_t type, Timestamp created,
                      std::string_view payload) {
  Lane* lane = findLane(destination);
  if (lane == nullptr) {
    lane = new Lane(destination, hashOf(destination));
    lanes_.insert(*lane);
    laneList_.pushBack(*lane);
  }
  auto* delivery = new Outgoing(payload);
  delivery->lane = lane;
  delivery->id = id;
  delivery->type = type;
  delivery->created = created;
  deliveries_.insert(*delivery);
  lane->append(*delivery);
  ++unconfirmed_;
  return *delivery;
}

void Outbox::sort() {
  std::vector<Outgoing*> sorted;
  for (Lane *lane = laneList_.front(), *following = nullptr; lane != nullptr; lane = following) {
    following = laneList_.after(*lane);
    sorted.clear();
    while (Outgoing* delivery = lane->queue_.popFront()) sorted.push_back(delivery);
    std::ranges::sort(sorted, {}, [](const Outgoing* each) { return each->id.sequence; });
    for (Outgoing* delivery : sorted) lane->queue_.pushBack(*delivery);
    lane->cursor_ = lane->queue_.front();
    lane->toRelease_.clear();
    eraseIfEmpty(*lane);
  }
}

void Outbox::answered(Outgoing& delivery, std::uint32_t serial, Verdict verdict,
                      std::optional<Error> error) {
  if (delivery.stage == Outgoing::Stage::Rejected) return;
  Lane& lane = *delivery.lane;
  --delivery.unanswered;
  --lane.unanswered_;
  if (error) delivery.lastError = std::make_unique<Error>(std::move(*error));
  const bool latest = delivery.sent && delivery.serial == serial;
  if (verdict == Verdict::Rejected && delivery.stage == Outgoing::Stage::Unsettled) {
    lane.takeOut(delivery);
    // Answers may come out of order; a release must stop before the oldest rejection.
    Outgoing* place = nullptr;
    for (Outgoing* each = lane.rejected_.back(); each != nullptr && delivery.id < each->id;
         each = lane.rejected_.before(*each)) {
      place = each;
    }
    lane.rejected_.insertBefore(place, delivery);
    delivery.stage = Outgoing::Stage::Rejected;
    delivery.announced = false;
    --unconfirmed_;
  } else if (verdict == Verdict::Deferred) {
    --delivery.attempts;
    if (!latest || lane.stopped_) return;
    lane.goBackTo(delivery);
    lane.allowance_ = std::max<std::size_t>(1, lane.sent_) * eighths;
  } else if (verdict == Verdict::Failed && latest) {
    lane.stopped_ = true;
  }
}

void Outbox::abandon(Outgoing& delivery) {
  delivery.stage = Outgoing::Stage::Abandoned;
  delivery.Link<Fact>::unlink();
  ++abandoned_;
  --unconfirmed_;
}

void Outbox::remove(Outgoing& delivery) {
  Lane& lane = *delivery.lane;
  const bool rejected = delivery.stage == Outgoing::Stage::Rejected;
  if (delivery.stage == Outgoing::Stage::Unsettled) --unconfirmed_;
  if (delivery.stage == Outgoing::Stage::Abandoned) --abandoned_;
  if (!rejected) lane.takeOut(delivery);
  const Outgoing* oldest = lane.queue_.front();
  const Token& token = delivery.id.token;
  if ((rejected || oldest == nullptr || !sameToken(oldest->id.token, token)) &&
      std::ranges::find(lane.toRelease_, token) == lane.toRelease_.end()) {
    lane.toRelease_.push_back(token);
  }
  newestRemoved_ = std::max(newestRemoved_, delivery.id.sequence);
  deliveries_.erase(delivery);
  delete &delivery;
}

RawId Outbox::limitRelease(const Lane& lane, const Token& token) const {
  RawId upTo{newestRemoved_, token};
  // Only a delivery of the same token limits it, as only that one's removal sends it again.
  for (const auto* list : {&lane.queue_, &lane.rejected_}) {
    for (const Outgoing* each = list->front();
         each != nullptr && each->id.sequence <= upTo.sequence; each = list->after(*each)) {
      if (each->id.token == token) upTo.sequence = each->id.sequence - 1;
    }
  }
  return upTo;
}

bool Outbox::eraseIfEmpty(Lane& lane) {
  if (!lane.queue_.empty() || !lane.rejected_.empty()) return false;
  lanes_.erase(lane);
  delete &lane;
  return true;
}

}  // namespace perdure::detail
