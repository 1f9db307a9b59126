#include "perdure/projection/detail/follower.hpp"

#include "perdure/core/detail/probe.hpp"

namespace perdure::projection::detail {

using perdure::detail::probe;

bool isLasting(const Error& error) {
  return error.code == ErrorCode::Rejected || error.code == ErrorCode::Invalid ||
         error.code == ErrorCode::Corrupt || error.code == ErrorCode::NotFound ||
         error.code == ErrorCode::TooLarge;
}

Follower::Follower(System& system, const Definition& definition, std::uint64_t generation,
                   const Checkpoint& from)
    : system_(system),
      definition_(definition),
      feed_(definition.makeFeed()),
      sink_(definition.makeSink(generation, from)) {}

Result<Checkpoint> Follower::checkpoint() {
  Result<Checkpoint> saved = sink_->checkpoint();
  if (!saved) ready_ = false;
  return saved;
}

Task<Follower::Step> Follower::step(bool wait) {
  if (!ready_) {
    if (Result<void> opened = co_await sink_->open(); !opened) {
      co_return tl::unexpected(Failure{std::move(opened).error()});
    }
    feed_->seek(system_, definition_.tag, sink_->offset());
    ready_ = true;
  }
  Result<std::size_t> fetched = co_await feed_->fetch(definition_.options.batch, wait);
  if (!ready_) co_return true;
  if (!fetched) {
    ready_ = false;
    if (!isLasting(fetched.error())) co_return tl::unexpected(Failure{fetched.error()});
    blamed_.reset();
    Failure failure{std::move(fetched).error()};
    failure.problem.position = position() + 1;
    co_return tl::unexpected(std::move(failure));
  }
  if (*fetched == 0) {
    suspect_.reset();
    co_return false;
  }

  std::size_t count = 0;
  while (count < *fetched && feed_->originOf(count).offset != suspect_) ++count;
  if (count == 0) {
    suspect_.reset();
    if (Result<Checkpoint> saved = checkpoint(); !saved) {
      co_return tl::unexpected(Failure{std::move(saved).error()});
    }
    count = 1;
  }
  if (suspect_ && feed_->originOf(count - 1).offset.position() > suspect_->position()) {
    suspect_.reset();  // it was purged
  }
  if (count < *fetched) ready_ = false;
  co_return co_await take(count);
}

Task<Follower::Step> Follower::take(std::size_t count) {
  const Offset before = sink_->offset();
  std::optional<std::size_t> blamed;
  Result<void> taken = co_await sink_->take(*feed_, count, blamed);
  if (taken) {
    blamed_.reset();
    co_return true;
  }
  ready_ = false;
  Failure failure{std::move(taken).error()};
  if (!blamed) co_return tl::unexpected(std::move(failure));

  const Origin origin = feed_->originOf(*blamed);
  if (sink_->offset() != (*blamed == 0 ? before : feed_->originOf(*blamed - 1).offset)) {
    probe<"projections: a failure undoes the events before it">();
    suspect_ = origin.offset;
    co_return true;
  }
  blamed_ = origin.offset;
  failure.problem.position = position() + 1;
  failure.problem.kind = origin.kind;
  failure.problem.id = origin.id;
  failure.problem.number = origin.number;
  co_return tl::unexpected(std::move(failure));
}

Task<Result<void>> Follower::skip() {
  ready_ = false;
  const Offset before = sink_->offset();
  PERDURE_CHECK(co_await sink_->open());
  if (sink_->offset() != before) co_return fail(ErrorCode::NotFound, "it has moved on");
  if (blamed_) co_return co_await sink_->moveTo(*blamed_);

  // The event could not be read. If it was purged since, the next one may be sound.
  feed_->seek(system_, definition_.tag, before);
  const Result<std::size_t> fetched = co_await feed_->fetch(1, false);
  if (fetched) co_return {};
  if (!isLasting(fetched.error())) co_return fail(fetched.error());
  auto unread = system_.eventsByTag<OtherEvent>(definition_.tag, before);
  PERDURE_TRY(const Offset after, co_await unread.skip());
  co_return co_await sink_->moveTo(after);
}

}  // namespace perdure::projection::detail
