#include "perdure/projection/detail/sink.hpp"

#include <fmt/format.h>

namespace perdure::projection::detail {
namespace {

/// The states of two builds are one event, and one state is a reply between nodes.
constexpr std::size_t maxStateSize = (std::size_t{8} << 20U) - (std::size_t{64} << 10U);

}  // namespace

Error errorOfHandler() {
  try {
    throw;
  } catch (const BadResult& bad) {
    return bad.error();
  } catch (const Cancelled&) {
    return {ErrorCode::Cancelled, "its handler was cancelled"};
  } catch (const std::exception& thrown) {
    return {ErrorCode::Rejected, fmt::format("its handler threw: {}", thrown.what())};
  } catch (...) {
    return {ErrorCode::Rejected, "its handler threw something that is not a std::exception"};
  }
}

FoldSink::FoldSink(const Type& type, const Checkpoint& from)
    : Sink(from.offset), type_(type), saved_(from) {
  goBack();
}

void FoldSink::goBack() {
  offset_ = saved_.offset;
  try {
    state_ = type_.load(saved_.state);
  } catch (...) {
    state_ = fail(errorOfHandler());
  }
}

Result<void> FoldSink::checkReadable() const {
  if (state_) return {};
  return fail(
      ErrorCode::Invalid,
      fmt::format("its stored state cannot be read: {}; raise Options::version, or rebuild it",
                  state_.error().message));
}

Task<Result<void>> FoldSink::take(const Feed& feed, std::size_t count,
                                  std::optional<std::size_t>& blamed) {
  PERDURE_CHECK(checkReadable());
  for (std::size_t index = 0; index < count; ++index) {
    try {
      type_.apply(state_->get(), feed, index);
    } catch (...) {
      // The state may be half changed.
      const Error error = errorOfHandler();
      blamed = index;
      goBack();
      co_return fail(error);
    }
  }
  offset_ = feed.originOf(count - 1).offset;
  co_return {};
}

Result<Checkpoint> FoldSink::checkpoint() {
  if (!state_ || (saved_.offset == offset_ && !saved_.state.empty())) return saved_;
  try {
    AnyValue state = type_.save(state_->get());
    if (state.size() <= maxStateSize) return saved_ = {offset_, std::move(state)};
    goBack();
    return fail(ErrorCode::TooLarge,
                fmt::format("its state has grown to {} bytes, and the limit is {}: project into a "
                            "database instead",
                            state.size(), maxStateSize));
  } catch (...) {
    const Error error = errorOfHandler();
    goBack();
    return fail(ErrorCode::Invalid, "its state cannot be encoded: " + error.message);
  }
}

Task<Result<void>> CallSink::take(const Feed& feed, std::size_t count,
                                  std::optional<std::size_t>& blamed) {
  for (std::size_t index = 0; index < count; ++index) {
    Result<void> handled;
    try {
      handled = co_await handler_(feed, index, generation_);
    } catch (...) {
      handled = fail(errorOfHandler());
    }
    if (!handled) {
      blamed = index;
      co_return handled;
    }
    offset_ = feed.originOf(index).offset;
  }
  co_return {};
}

}  // namespace perdure::projection::detail
