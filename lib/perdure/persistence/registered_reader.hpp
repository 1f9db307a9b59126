// Readers whose positions are stored, so that `deleteEventsOnSnapshot` waits for them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"
#include "perdure/persistence/event_stream.hpp"
#include "perdure/runtime/task.hpp"

#pragma GCC visibility push(default)

namespace perdure {

namespace detail {
struct ReaderHandle;
}

/// The stored position of one named reader in the events of one tag or one actor. From its first
/// `open` or `save` until it is dropped, no automatic deletion takes an event after that position,
/// whether or not any process runs the reader. Cheap to copy, and usable from any scheduler. Each
/// call completes once it is durable.
class RegisteredReader {
 public:
  /// Empty: every call fails.
  RegisteredReader() = default;
  explicit RegisteredReader(std::shared_ptr<const detail::ReaderHandle> handle)
      : handle_(std::move(handle)) {}

  /// Where to resume: the offset last saved. A reader that is new is registered at the beginning.
  Task<Result<Offset>> open() const;
  /// The reader has no more need of the events up to `offset`. It may move back. Invalid if the
  /// offset is of another tag, actor or store, or past the end.
  Task<Result<void>> save(Offset offset) const;
  /// Forgets the position, if there is one, so that deletion no longer waits for it.
  Task<Result<void>> drop() const;

 private:
  std::shared_ptr<const detail::ReaderHandle> handle_;
};

struct ReaderStatus {
  std::string name;
  /// What it reads: a tag, or if that is empty the events of this actor.
  std::string tag;
  std::string kind, id;
  /// When it last saved its position.
  Timestamp saved;
  /// At most this many events lie after its position.
  std::uint64_t behind = 0;
  /// The time of the first of them.
  std::optional<Timestamp> oldestUnread;
};

}  // namespace perdure

#pragma GCC visibility pop
