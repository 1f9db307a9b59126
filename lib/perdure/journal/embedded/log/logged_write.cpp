#include "perdure/journal/embedded/log/logged_write.hpp"

#include <algorithm>
#include <array>

#include "perdure/journal/embedded/blocks/write_checks.hpp"
#include "perdure/journal/embedded/log/frame.hpp"

namespace perdure::detail::wal {
namespace {

enum WriteFlag : std::uint8_t {
  HasLedger = 1,
  Trims = 2,
  Wakes = 4,
  Tagged = 8,
  HasOperations = 16,
  EveryWriteFlag = 31,
};

}  // namespace

LoggedWrite toLoggedWrite(const WriteBatch& batch, const AtomicWrite& write) {
  return {.key = batch.keyOf(write).bytes(),
          .time = batch.time,
          .expected = write.expected,
          .count = {write.count.events, write.count.ledger},
          .frames = {batch.framesOf(write, Stream::Events), batch.framesOf(write, Stream::Ledger)},
          .operations = batch.operationsOf(write),
          .trimLedger = write.trimLedger,
          .wake = write.wake};
}

bool checkAlone(LoggedWrite& write) {
  const PerStream<std::uint64_t> last = write.last();
  if (!ActorKey(write.key).valid() || !blocks::isPossible(write) ||
      last.events < write.expected.events || last.ledger < write.expected.ledger ||
      std::max(write.count.events, write.count.ledger) > largestFrameBody) {
    return false;
  }
  if (!write.operations.empty() &&
      !checkOperations(ActorKey(write.key), write.operations, write.expected.events, last.events)) {
    return false;
  }
  const Result<bool> tagged =
      blocks::checkFrames(write.key, write.frames.events, write.count.events);
  write.tagged = tagged && *tagged;
  return tagged && blocks::checkFrames(write.key, write.frames.ledger, write.count.ledger);
}

void addLoggedWrite(std::string& body, const LoggedWrite& write) {
  std::array<char, longestWriteFields + 1 + maxKindSize + maxNameSize> fields;
  char* end = fields.data();
  const auto number = [&end](std::uint64_t value) {
    end += protozero::add_varint_to_buffer(end, value);
  };
  const bool hasLedger = write.count.ledger != 0;
  *end++ = static_cast<char>((hasLedger ? HasLedger : 0) | (write.trimLedger != 0 ? Trims : 0) |
                             (write.wake ? Wakes : 0) | (write.tagged ? Tagged : 0) |
                             (write.operations.empty() ? 0 : HasOperations));
  const std::uint64_t time = blocks::toNumber(write.time);
  std::memcpy(end, &time, sizeof time);
  end += sizeof time;
  number(write.key.size());
  end += write.key.copy(end, write.key.size());
  number(write.expected.events);
  number(write.expected.ledger);
  if (write.trimLedger != 0) number(write.trimLedger);
  if (write.wake) number(blocks::toNumber(*write.wake));
  if (hasLedger) {
    number(write.count.ledger);
    number(write.frames.ledger.size());
  }
  if (!write.operations.empty()) number(write.operations.size());
  number(write.count.events);
  number(write.frames.events.size());
  body.append(fields.data(), static_cast<std::size_t>(end - fields.data()));
  body.append(write.frames.events);
  if (hasLedger) body.append(write.frames.ledger);
  if (!write.operations.empty()) body.append(write.operations);
}

LoggedWrite takeLoggedWrite(blocks::FieldReader& body) {
  LoggedWrite write;
  const auto flags = body.fixed<std::uint8_t>();
  if (flags > EveryWriteFlag) blocks::corrupt("a write in its commit log is malformed");
  write.tagged = (flags & Tagged) != 0;
  write.time = blocks::toTime(body.fixed<std::uint64_t>());
  write.key = body.text();
  write.expected = {body.number(), body.number()};
  if ((flags & Trims) != 0) write.trimLedger = body.number();
  if ((flags & Wakes) != 0) write.wake = blocks::toTime(body.number());
  std::uint64_t ledgerSize = 0;
  if ((flags & HasLedger) != 0) {
    write.count.ledger = body.number();
    ledgerSize = body.number();
  }
  const std::uint64_t operationsSize = (flags & HasOperations) != 0 ? body.number() : 0;
  write.count.events = body.number();
  write.frames = {body.text(), body.take(ledgerSize)};
  write.operations = body.take(operationsSize);
  return write;
}

}  // namespace perdure::detail::wal
