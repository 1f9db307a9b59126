// Reads idempotency keys, and their index, from an actor's ledger.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perdure/actor/detail/body.hpp"
#include "perdure/delivery/detail/key_index.hpp"
#include "perdure/delivery/detail/key_records.hpp"
#include "perdure/journal/detail/journal.hpp"

namespace perdure::detail {

class DurableShard;

/// The record after which a recovery has to replay this ledger.
Task<Result<std::uint64_t>> startOfReplay(Journal& journal, std::string actor, Head head);

/// What a repeat of a request is answered with. `replyType` is null unless the record has a reply.
Answer answerIn(const KeyRecord& record, const Schema* replyType);

/// The records that it is asked for are durable. It gives NotFound if they are trimmed meanwhile.
class KeyReads {
 public:
  struct Known {
    MessagePrint message;
    Answer answer;
  };

  KeyReads(DurableShard& shard, std::string actor, KeyDirectory directory)
      : shard_(shard), actor_(std::move(actor)), directory_(std::move(directory)) {}

  /// Fills an empty index.
  Task<Result<void>> load(KeyIndex& index);
  /// Looks in the open `records`, and then in `pages`.
  Task<Result<std::optional<Known>>> find(Token key, std::vector<std::uint64_t> records,
                                          std::vector<KeyIndex::Page> pages);

 private:
  /// The record's bytes after its tag. Corrupt if it has another.
  Task<Result<std::string>> read(std::uint64_t number, LedgerTag tag);
  Task<Result<std::optional<Known>>> findIn(Token key, std::vector<std::uint64_t> records);

  DurableShard& shard_;
  const std::string actor_;
  const KeyDirectory directory_;
};

}  // namespace perdure::detail
