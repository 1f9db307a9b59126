#include "perdure/persistence/write.hpp"

#include "perdure/persistence/detail/durable_cell.hpp"
#include "perdure/persistence/detail/instruction.hpp"

namespace perdure {

Record detail::RecordAccess::make(Instruction instruction) {
  return Record(
      std::allocate_shared<Instruction>(PoolAllocator<Instruction>(), std::move(instruction)));
}

Record detail::RecordAccess::ofEvent(BodyPtr event) {
  return make({.action = Instruction::Action::Event, .body = std::move(event)});
}

Result<void> Write::started() const {
  if (refusal_ != nullptr) {
    refusal_->hear();
    return fail(refusal_->error);
  }
  if (cell_->gate().hasFailed(ticket_)) return fail(*cell_->gate().failure());
  return {};
}

[[gnu::flatten]] bool Write::Awaiter::await_ready() {
  ticket = write_.ticket_;
  holdsMessages = write_.turn_ == Turn::Held;
  if (write_.refusal_ != nullptr) return true;
  const bool persisted = holdsMessages || write_.turn_ == Turn::Released;
  if (persisted && write_.cell_->runsAhead(*this)) return true;
  return !write_.cell_->mustWait(*this, write_.turn_ != Turn::Kept);
}

void Write::Awaiter::await_suspend(std::coroutine_handle<> coroutine) {
  park(coroutine);
  write_.cell_->enqueue(*this);
}

void Write::Awaiter::await_resume() const {
  if (write_.refusal_ != nullptr) {
    write_.refusal_->hear();
    throw WriteFailed(write_.refusal_->error);
  }
  const detail::Gate& gate = write_.cell_->gate();
  if (gate.hasFailed(ticket)) throw WriteFailed(*gate.failure());
}

std::string Write::Awaiter::describe() const { return "a commit"; }

void Write::Unheard::operator()(detail::Refusal* refusal) const {
  const std::unique_ptr<detail::Refusal> owned(refusal);
  if (refusal->unheardBy != nullptr) refusal->unheardBy->refusalWentUnheard(*refusal);
}

}  // namespace perdure
