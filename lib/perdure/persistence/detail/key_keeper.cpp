#include "perdure/persistence/detail/key_keeper.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/probe.hpp"
#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/durable_shard.hpp"

namespace perdure::detail {
namespace {

/// Keys are dropped in this many spans for each time that they are kept. Each costs a write, and
/// perhaps a load, and fewer keep the keys for longer.
constexpr int spansPerRetention = 8;
/// A loaded actor notices within this time that the wall clock has jumped past an expiry.
constexpr Timestamp::duration longestExpiryNap = std::chrono::minutes(1);

Timestamp::duration retentionIn(const PersistenceOptions& options) {
  return std::chrono::duration_cast<Timestamp::duration>(
      std::clamp<Duration>(options.keepKeysFor, std::chrono::seconds(1), std::chrono::years(100)));
}

}  // namespace

KeyKeeper::KeyKeeper(DurableCell& cell, Ledger& ledger)
    : cell_(cell),
      ledger_(ledger),
      keptFor_(retentionIn(cell.options())),
      index_(cell.shard().scheduler().random().next()),
      loaded_(ledger.keys == nullptr) {
  setTimer();
}

std::string& KeyKeeper::frames() const {
  return cell_.durableShard().batcher().batch().frames.ledger;
}

bool KeyKeeper::lookUp(const Token& key) {
  if (reading_) return false;
  if (found_ && sameToken(foundKey_, key)) return true;
  foundKey_ = key;
  if (loaded_ && !index_.mayHold(key[0])) {
    found_.emplace(std::nullopt);
    return true;
  }
  found_.reset();
  reading_ = true;
  cell_.startTask(Handling::Role::Internal, read(key));
  return false;
}

KeyKeeper::Found KeyKeeper::takeFound(const Token& key) {
  if (!found_ || !sameToken(foundKey_, key))
    brokenInvariant("a key is looked up before it is used");
  Found found = std::move(*found_);
  found_.reset();
  if (found && !*found && index_.isFull()) {
    return fail(ErrorCode::Full,
                fmt::format("{} has its limit of idempotency keys: lower keepKeysFor, or spread "
                            "the requests over more entities",
                            cell_.name()));
  }
  return found;
}

Task<Result<void>> KeyKeeper::read(Token key) {
  const std::uint32_t drops = drops_;
  Found found = co_await find(key);
  reading_ = false;
  if (drops != drops_) {
    probe<"keys: some are dropped while one is looked up">();
  } else if (found) {
    found_ = std::move(found);
  } else {
    // Nothing has been done for the request, whatever the read's own code says.
    const Error& error = found.error();
    found_ = fail(
        error.code == ErrorCode::Corrupt ? error.code : ErrorCode::Unavailable,
        fmt::format("cannot read the idempotency keys of {}: {}", cell_.name(), error.message));
  }
  co_return {};
}

Task<KeyKeeper::Found> KeyKeeper::find(Token key) {
  if (ledger_.keys == nullptr) co_return std::nullopt;
  const std::uint32_t drops = drops_;
  KeyReads reads(cell_.durableShard(), cell_.key(), *ledger_.keys);
  if (!loaded_) {
    probe<"keys: their index is loaded">();
    KeyIndex index = index_;
    PERDURE_CHECK(co_await reads.load(index));
    if (drops != drops_) co_return std::nullopt;
    index_ = std::move(index);
    loaded_ = true;
  }
  auto finding = reads.find(key, index_.openRecordsOf(key[0]), index_.pagesOf(key[0]));
  if (!cell_.gate().isDurable(lastTicket_)) {
    probe<"keys: a repeat waits for a write">();
    try {
      co_await cell_.lastWrite();
    } catch (const WriteFailed& failed) {
      co_return fail(failed.error());
    }
  }
  co_return co_await finding;
}

KeyKeeper::Appended KeyKeeper::append(const KeyRecord& record) {
  invariant(loaded_, "a key is stored only once the index is loaded");
  LedgerLog& log = ledger_.log;
  std::string& out = frames();
  if (ledger_.keys == nullptr) ledger_.keys = std::make_unique<KeyDirectory>();
  KeyDirectory& directory = *ledger_.keys;
  if (index_.isDueToSeal(log.last() + 1)) [[unlikely]] {
    directory.lastFilter = index_.seal(directory.floor(), directory.lastFilter, log, out);
    directory.firstOpen = directory.position = 0;
  }

  const std::size_t start = out.size();
  record.write(out);
  log.advance();
  const Appended appended{log.last(), cell_.gate().issued() + 1, {start, out.size() - start}};
  log.credit(appended.frame.size);
  index_.add(record.key[0], appended.number, appended.frame.size);
  lastTicket_ = appended.ticket;

  directory.lastKey = appended.number;
  if (directory.firstOpen == 0) directory.firstOpen = appended.number;
  const Timestamp keptUntil = cell_.durableShard().tickTime() + keptFor_;
  if (directory.spans.empty() || directory.spans.back().expires < keptUntil) [[unlikely]] {
    directory.spans.push_back({appended.number, keptUntil + keptFor_ / spansPerRetention});
    directory.position = 0;
    setTimer();
  }
  return appended;
}

bool KeyKeeper::replace(const Appended& earlier, const KeyRecord& record) {
  WriteBatcher& batcher = cell_.durableShard().batcher();
  if (earlier.ticket != cell_.gate().issued() || earlier.number != ledger_.log.last() ||
      batcher.bytesOfOpenWrite(cell_) == 0) {
    return false;
  }
  std::string& out = frames();
  const std::size_t end = earlier.frame.offset + earlier.frame.size;
  invariant(out.size() == end, "an actor's last ledger record ends its open write");
  out.resize(earlier.frame.offset);
  record.write(out);
  index_.grew(out.size() - end);
  batcher.batch().extend(Stream::Ledger, 0);
  return true;
}

void KeyKeeper::dropAll() {
  ledger_.keys.reset();
  index_.clear();
  loaded_ = true;
  ++drops_;
  found_.reset();
}

void KeyKeeper::setTimer() {
  if (ledger_.keys == nullptr) return;
  Scheduler& scheduler = cell_.shard().scheduler();
  const Timestamp now = cell_.durableShard().tickTime();
  const Timestamp due =
      std::clamp(ledger_.keys->spans.front().expires, now, now + longestExpiryNap);
  scheduler.startTimer(*this, due - now);
}

void KeyKeeper::expired() {
  if (ledger_.keys == nullptr || !cell_.isStoring()) return;
  KeyDirectory& directory = *ledger_.keys;
  const Timestamp now = cell_.durableShard().tickTime();
  if (std::erase_if(directory.spans, [&](const auto& span) { return span.expires <= now; }) != 0) {
    probe<"keys: some expire">();
    if (directory.spans.empty()) {
      dropAll();
      // An older directory may lie among the records that stay.
      KeyDirectory().write(frames());
      ledger_.log.advance();
    } else {
      ++drops_;
      index_.dropBefore(directory.floor());
      directory.position = 0;
      ledger_.writeNothing(frames());
    }
    cell_.writeLedger();
  }
  setTimer();
}

}  // namespace perdure::detail
