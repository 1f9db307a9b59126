#include "perdure/persistence/registered_reader.hpp"

#include <fmt/format.h>

#include "perdure/actor/detail/router.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/persistence/detail/reader_monitor.hpp"
#include "perdure/persistence/detail/reader_registry.hpp"
#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/runtime/detail/scheduler.hpp"

namespace perdure {
namespace detail {
namespace {

using ReaderHandlePtr = std::shared_ptr<const ReaderHandle>;

Result<std::shared_ptr<Journal>> journalOfReader(const ReaderHandlePtr& reader) {
  if (reader == nullptr) return fail(ErrorCode::Invalid, "this RegisteredReader is empty");
  if (reader->defect) return fail(*reader->defect);
  if (std::shared_ptr<Journal> journal = reader->journal.lock()) return journal;
  return fail(systemStopped());
}

Task<Result<void>> saveReader(ReaderHandlePtr reader, Offset offset) {
  if (isAhead()) co_await catchUp();
  PERDURE_TRY(const auto journal, journalOfReader(reader));
  PERDURE_TRY(const ResumePoint point, resumePointOf(offset, journal->storeId(), reader->topic));
  PERDURE_TRY(const std::uint64_t last, co_await lastPositionOf(*journal, reader->topic));
  if (point.position > last) {
    co_return fail(ErrorCode::Invalid,
                   fmt::format("reader \"{}\" cannot be at event {}, since the last is {}",
                               printable(reader->name), point.position, last));
  }
  const Registration registration{reader->topic, reader->name,
                                  point.position - (point.partsSeen == 0 ? 0 : 1), offset,
                                  Scheduler::here().platform().wallClock()};
  // Before, since this task may not outlive the write, and after, since the monitor may look
  // sooner.
  ReaderMonitor::wake(reader->router);
  Result<void> stored = co_await storeRegistration(*journal, registration);
  ReaderMonitor::wake(reader->router);
  co_return stored;
}

Task<Result<Offset>> openReader(ReaderHandlePtr reader) {
  PERDURE_TRY(const auto journal, journalOfReader(reader));
  PERDURE_TRY(const auto known, co_await findRegistration(*journal, reader->topic, reader->name));
  if (known) co_return known->offset;
  const Offset beginning;
  PERDURE_CHECK(co_await saveReader(reader, beginning));
  co_return beginning;
}

Task<Result<void>> dropReader(ReaderHandlePtr reader) {
  if (isAhead()) co_await catchUp();
  PERDURE_TRY(const auto journal, journalOfReader(reader));
  co_return co_await eraseRegistration(*journal, reader->topic, reader->name);
}

}  // namespace
}  // namespace detail

Task<Result<Offset>> RegisteredReader::open() const { return detail::openReader(handle_); }

Task<Result<void>> RegisteredReader::save(Offset offset) const {
  return detail::saveReader(handle_, std::move(offset));
}

Task<Result<void>> RegisteredReader::drop() const { return detail::dropReader(handle_); }

}  // namespace perdure
