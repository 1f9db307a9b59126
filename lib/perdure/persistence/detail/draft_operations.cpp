#include "perdure/persistence/detail/draft_operations.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "perdure/core/detail/propagate.hpp"
#include "perdure/journal/detail/operations.hpp"
#include "perdure/persistence/detail/instruction.hpp"

namespace perdure::detail {
namespace {

/// It bounds what one write adds to a commit beside its records, at about 100 MB.
constexpr std::size_t maxIndexUpdatesPerWrite = 1000;

}  // namespace

Result<void> DraftOperations::prepare(ActorKey actor, std::uint64_t lastEvent) {
  encoded_.clear();
  const auto purge =
      std::ranges::find(instructions_, Instruction::Action::Purge, &Instruction::action);
  purge_ = purge != instructions_.end() ? *purge : nullptr;
  if (purges()) addOperation(encoded_, Purge{lastEvent});
  std::size_t updates = 0;
  for (const Instruction* instruction : instructions_) {
    if (instruction->action != Instruction::Action::Index) continue;
    if (++updates > maxIndexUpdatesPerWrite) {
      return fail(ErrorCode::TooLarge, fmt::format("one write has up to {} updates of indexes",
                                                   maxIndexUpdatesPerWrite));
    }
    const auto& [keys, value] = *instruction->entries;
    const IndexUpdate update{instruction->key, {keys.begin(), keys.end()}, value};
    PERDURE_DO(checkIndexUpdate(actor, update));
    addOperation(encoded_, update);
  }
  return {};
}

bool DraftOperations::purgesLedger() const {
  return std::ranges::any_of(instructions_, [](const Instruction* each) {
    return each->action == Instruction::Action::Purge && !each->keepsLedger;
  });
}

void DraftOperations::apply(void* state) const {
  if (purges()) purge_->emptyState(state);
}

}  // namespace perdure::detail
