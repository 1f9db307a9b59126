// Reads the events of one actor or one tag in pages, and waits for new ones.
//
// A reader keeps its place as an offset, which may be from before a restore. So the first read also
// fetches the event that the offset names, and checks by the rules of offsets.hpp that the store
// still has the history that the reader saw. After that a position is a plain number.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/actor/detail/target.hpp"
#include "perdure/persistence/detail/event_decoder.hpp"
#include "perdure/persistence/detail/offsets.hpp"
#include "perdure/persistence/event_stream.hpp"

namespace perdure::detail {

/// The untyped part of an EventStream.
class EventCursor {
 public:
  /// `journal` is an error if there is none. Whatever is wrong is reported by the first read.
  static std::shared_ptr<EventCursor> byTag(const Result<std::shared_ptr<Journal>>& journal,
                                            std::string_view tag, const Offset& after);
  static std::shared_ptr<EventCursor> byId(const Result<std::shared_ptr<Journal>>& journal,
                                           const TargetPtr& actor, const Offset& after);
  static std::shared_ptr<EventCursor> byId(const Result<std::shared_ptr<Journal>>& journal,
                                           const TargetPtr& actor, std::uint64_t after);
  /// For the actor itself, whose numbers are restored with it and so need no check.
  static std::shared_ptr<EventCursor> ofOwnEvents(const Result<std::shared_ptr<Journal>>& journal,
                                                  const TargetPtr& actor, std::uint64_t after);

  Task<Result<std::vector<ReadEvent>>> read(std::span<const ValueType* const> types,
                                            std::size_t limit, bool wait);
  Task<Result<std::uint64_t>> lastPosition() const;
  Task<Result<Offset>> skip();
  void skipDeleted() { skipsDeleted_ = true; }
  void acceptDamaged() { acceptsDamaged_ = true; }
  EventDecoder& decoder() { return decoder_; }

 private:
  static std::shared_ptr<EventCursor> open(const Result<std::shared_ptr<Journal>>& journal);
  /// The journal, unless no read can begin.
  Result<std::shared_ptr<Journal>> checkReadable() const;
  bool followsTag() const { return topic_.sequence == Sequence::Tag; }
  void seek(const Journal& journal, const Offset& after);
  Task<Result<void>> start(Journal& journal);
  /// Empty if the topic has not come that far, and NotFound if the event is gone.
  Task<Result<std::vector<TaggedEvent>>> fetchResumed(Journal& journal) const;
  Task<Result<std::vector<TaggedEvent>>> fetch(Journal& journal, std::size_t limit,
                                               bool skipsDeleted);
  Task<Result<std::vector<TaggedEvent>>> nextPage(Journal& journal, std::size_t limit, bool wait);

  /// Weak, so that a stream that is left lying about does not keep the store open.
  std::weak_ptr<Journal> journal_;
  std::optional<Error> defect_;
  Topic topic_;
  /// For the first read to check.
  ResumePoint resumed_;
  /// Known from the first read on.
  Provenance provenance_;
  bool started_ = false;
  std::uint64_t position_ = 0;
  EventDecoder decoder_;
  bool skipsDeleted_ = false;
  bool acceptsDamaged_ = false;
  bool reading_ = false;
};

/// `cursor`, which now applies the upgrades of the actors that `router` knows.
std::shared_ptr<EventCursor> withUpgradesIn(const std::shared_ptr<Router>& router,
                                            std::shared_ptr<EventCursor> cursor);

}  // namespace perdure::detail
