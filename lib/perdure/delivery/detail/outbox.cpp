#include "perdure/delivery/detail/outbox.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/probe.hpp"

namespace perdure::detail {
namespace {

/// A window holds no more than this, whatever `PersistenceOptions::window` says.
constexpr std::size_t windowBytes = std::size_t{16} << 20;
/// After a deferral, the window grows by one message for every eight that are settled.
constexpr std::size_t eighths = 8;

using Stage = Outgoing::Stage;
/// In the order of StoredStage.
constexpr std::array storedStages{Stage::Unsettled, Stage::Rejected, Stage::PartlyDone,
                                  Stage::PartlyCompensated};

std::uint64_t hashOf(Address address) {
  return XXH3_64bits(address.bytes().data(), address.bytes().size());
}

}  // namespace

Stage stageOf(StoredStage storedStage) {
  return storedStages.at(static_cast<std::size_t>(storedStage));
}

void LaneToken::write(std::string& frames) const {
  LedgerWriter(frames, LedgerTag::TokenDrawn).id({0, token}).rest(lane.destination().bytes());
}

[[gnu::flatten]] void Outgoing::write(std::string& frames) const {
  const bool ordinary = generation == 0 && token != nullptr;
  LedgerWriter writer(frames, ordinary ? LedgerTag::Deliver : LedgerTag::DeliverWithStanding);
  if (token == nullptr) {
    const auto storedStage = std::ranges::find(storedStages, stage) - storedStages.begin();
    writer.varint(generation).varint(storedStage).bytes(lastError->message);
  } else if (!ordinary) {
    writer.varint(generation).varint(static_cast<std::uint8_t>(StoredStage::Queued)).bytes({});
  }
  writer.id(id).time(created).bytes(lane->destination().bytes()).fixed(type).rest(payload.view());
}

Lane::~Lane() {
  while (const LaneToken* token = tokens_.popFront()) delete token;
}

LaneToken* Lane::findToken(const Token& token) const {
  LaneToken* each = tokens_.back();
  while (each != nullptr && !sameToken(each->token, token)) each = tokens_.before(*each);
  return each;
}

Outgoing* Lane::next(std::size_t window) const {
  if (stopped_ || cursor_ == nullptr || cursor_->inDoubt) return nullptr;
  if (sent_ == 0) return cursor_;
  const std::size_t allowed = allowance_ == 0 ? window : std::min(window, allowance_ / eighths);
  return sent_ < allowed && unanswered_ < window && sentBytes_ < windowBytes ? cursor_ : nullptr;
}

Transmission Lane::transmit() {
  invariant(cursor_ != nullptr && !cursor_->sent && !cursor_->inDoubt,
            "a lane transmits only the delivery that `next` gave");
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
    invariant(each != nullptr && each->sent, "all deliveries before a lane's cursor are sent");
    each->sent = false;
    --sent_;
    sentBytes_ -= each->payload.view().size();
  }
  cursor_ = &delivery;
}

void Lane::rewind() {
  stopped_ = false;
  if (Outgoing* oldest = queue_.front()) goBackTo(*oldest);
  invariant(sent_ == 0 && sentBytes_ == 0, "a lane's window is empty once it is rewound");
}

void Lane::append(Outgoing& delivery) {
  queue_.pushBack(delivery);
  ++size_;
  if (cursor_ == nullptr) cursor_ = &delivery;
}

void Lane::takeOut(Outgoing& delivery) {
  if (delivery.stage != Stage::Rejected) --size_;
  if (!delivery.isQueued()) return delivery.ListHook<Lane>::unlink();
  Outgoing* following = queue_.after(delivery);
  prefetchAfter(delivery);
  if (cursor_ == &delivery) cursor_ = following;
  if (delivery.sent) {
    --sent_;
    sentBytes_ -= delivery.payload.view().size();
  }
  unanswered_ -= delivery.unanswered;
  if (allowance_ != 0) ++allowance_;
  delivery.ListHook<Lane>::unlink();
  if (!queue_.empty()) return;
  invariant(sent_ == 0 && unanswered_ == 0 && cursor_ == nullptr,
            "a lane with an empty queue has an empty window");
  stopped_ = false;
  allowance_ = 0;
}

bool Outbox::countsAgree() const {
  std::size_t all = 0;
  std::size_t held = 0;
  std::size_t abandoned = 0;
  for (const Lane* lane = laneList_.front(); lane != nullptr; lane = laneList_.after(*lane)) {
    lane->forEach([&](const Outgoing& each) {
      ++all;
      held += each.isHeld() ? 1 : 0;
      abandoned += each.stage == Stage::Abandoned ? 1 : 0;
    });
  }
  return all == size() && held == held_ && abandoned == abandoned_;
}

Outbox::~Outbox() {
  audit([this] { return countsAgree(); }, "an outbox counts each delivery of its lanes once");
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

Lane& Outbox::laneTo(Address destination) {
  // Many senders have one destination, which then needs no hash (`deliver`).
  if (Lane* newest = laneList_.back(); newest != nullptr && newest->destination() == destination)
    return *newest;
  if (Lane* known = findLane(destination)) return *known;
  auto* lane = new Lane(destination, hashOf(destination));
  lanes_.insert(*lane);
  laneList_.pushBack(*lane);
  return *lane;
}

LaneToken& Outbox::tokenOf(Lane& lane, const Token& token) {
  if (LaneToken* known = lane.findToken(token)) return *known;
  auto* added = new LaneToken(lane, token);
  lane.tokens_.pushBack(*added);
  ++tokens_;
  return *added;
}

Outgoing& Outbox::add(Lane& lane, const RawId& id, std::uint64_t type, Timestamp created,
                      std::string_view payload) {
  auto* delivery = new Outgoing(payload);
  delivery->lane = &lane;
  delivery->token = &tokenOf(lane, id.token);
  delivery->id = id;
  delivery->type = type;
  delivery->created = created;
  ++delivery->token->deliveries;
  deliveries_.insert(*delivery);
  lane.append(*delivery);
  lane.bytes_ += sizeof(Outgoing) + payload.size();
  ++unconfirmed_;
  return *delivery;
}

void Outbox::replayed(std::uint64_t lastSequence) {
  newestRemoved_ = lastSequence;
  std::vector<Outgoing*> sorted;
  for (Lane *lane = laneList_.front(), *following = nullptr; lane != nullptr; lane = following) {
    following = laneList_.after(*lane);
    sorted.clear();
    while (Outgoing* delivery = lane->queue_.popFront()) sorted.push_back(delivery);
    std::ranges::sort(sorted, {}, [](const Outgoing* each) { return each->id.sequence; });
    for (Outgoing* delivery : sorted) lane->queue_.pushBack(*delivery);
    lane->cursor_ = lane->queue_.front();
    for (LaneToken *token = lane->tokens_.front(), *next = nullptr; token != nullptr;
         token = next) {
      next = lane->tokens_.after(*token);
      token->owed = token->deliveries == 0;
      if (token->owed && !token->isStored()) erase(*token);
    }
    eraseIfEmpty(*lane);
  }
}

void Outbox::count(const Outgoing& delivery, int change) {
  const auto step = static_cast<std::size_t>(change);
  if (delivery.isHeld()) held_ += step;
  if (delivery.stage == Stage::Abandoned) {
    abandoned_ += step;
  } else if (delivery.stage != Stage::Rejected) {
    unconfirmed_ += step;
  }
}

void Outbox::setStage(Outgoing& delivery, Stage stage) {
  count(delivery, -1);
  delivery.stage = stage;
  delivery.announced = false;
  count(delivery, 1);
}

void Outbox::setInDoubt(Outgoing& delivery, bool inDoubt) {
  invariant(!delivery.sent, "only a delivery that was not sent can be in doubt");
  count(delivery, -1);
  delivery.inDoubt = inDoubt;
  delivery.announced = false;
  count(delivery, 1);
}

void Outbox::answered(Outgoing& delivery, std::uint32_t serial, Verdict verdict,
                      std::optional<Error> error) {
  if (!delivery.isQueued()) return;
  Lane& lane = *delivery.lane;
  invariant(delivery.unanswered != 0, "each transmission is answered once");
  --delivery.unanswered;
  --lane.unanswered_;
  if (error) delivery.lastError = std::make_unique<Error>(std::move(*error));
  const bool latest = delivery.sent && delivery.serial == serial;
  if (verdict == Verdict::Rejected && delivery.stage == Outgoing::Stage::Unsettled) {
    lane.takeOut(delivery);
    // Answers may come out of order; a release must stop before the oldest rejection.
    Outgoing* place = nullptr;
    for (Outgoing* each = lane.rejected_.back();
         each != nullptr && (each->token == nullptr || delivery.id < each->id);
         each = lane.rejected_.before(*each)) {
      place = each;
    }
    lane.rejected_.insertBefore(place, delivery);
    setStage(delivery, Stage::Rejected);
  } else if (verdict == Verdict::Deferred) {
    --delivery.attempts;
    if (!latest || lane.stopped_) return;
    probe<"delivery: a deferral shrinks a window">();
    lane.goBackTo(delivery);
    lane.allowance_ = std::max<std::size_t>(1, lane.sent_) * eighths;
  } else if (verdict == Verdict::Failed && latest) {
    lane.stopped_ = true;
  }
}

void Outbox::setAside(Outgoing& delivery, Stage stage, std::string_view reason,
                      bool receiverKeepsVerdict) {
  invariant(stage != Stage::Unsettled && stage != Stage::Abandoned,
            "a delivery that is set aside leaves its lane's queue");
  Lane& lane = *delivery.lane;
  const ErrorCode code = stage == Stage::Rejected ? ErrorCode::Rejected : ErrorCode::OutcomeUnknown;
  delivery.lastError = std::make_unique<Error>(code, std::string(reason));
  lane.takeOut(delivery);
  detach(delivery, receiverKeepsVerdict);
  setStage(delivery, stage);
  if (stage == Stage::Rejected) return lane.rejected_.pushBack(delivery);
  lane.aside_.pushBack(delivery);
  ++lane.size_;
}

void Outbox::abandon(Outgoing& delivery) {
  invariant(delivery.stage == Stage::Unsettled, "only an unsettled delivery is abandoned");
  setStage(delivery, Stage::Abandoned);
  delivery.ListHook<LedgerEntry>::unlink();
}

void Outbox::detach(Outgoing& delivery, bool receiverKeepsVerdict) {
  LaneToken* token = std::exchange(delivery.token, nullptr);
  if (token == nullptr) return;
  invariant(token->deliveries != 0, "a token counts each delivery that rests on its receipt");
  token->reached = token->reached || receiverKeepsVerdict || delivery.unanswered != 0;
  if (--token->deliveries == 0 || receiverKeepsVerdict) token->owed = true;
  newestRemoved_ = std::max(newestRemoved_, delivery.id.sequence);
}

void Outbox::remove(Outgoing& delivery) {
  count(delivery, -1);
  delivery.lane->takeOut(delivery);
  detach(delivery, delivery.stage == Stage::Rejected);
  deliveries_.erase(delivery);
  delivery.lane->bytes_ -= sizeof(Outgoing) + delivery.payload.view().size();
  delete &delivery;
}

RawId Outbox::releaseFor(const LaneToken& token) const {
  RawId upTo{newestRemoved_, token.token};
  if (token.deliveries == 0) return upTo;
  // Those of one token are in order in both lists, so the first of each is its oldest.
  for (const auto* list : {&token.lane.queue_, &token.lane.rejected_}) {
    const Outgoing* each = list->front();
    while (each != nullptr && each->token != &token) each = list->after(*each);
    if (each != nullptr) upTo.sequence = std::min(upTo.sequence, each->id.sequence - 1);
  }
  return upTo;
}

void Outbox::erase(LaneToken& token) {
  invariant(token.deliveries == 0, "a token is kept for as long as it has deliveries");
  if (token.lane.current == &token) token.lane.current = nullptr;
  --tokens_;
  delete &token;
}

bool Outbox::eraseIfEmpty(Lane& lane) {
  if (lane.size_ != 0 || !lane.rejected_.empty() || !lane.tokens_.empty()) return false;
  lanes_.erase(lane);
  delete &lane;
  return true;
}

}  // namespace perdure::detail
