// Where a projection's events come from and go to, with their types erased.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/actor/any_value.hpp"
#include "perdure/projection/options.hpp"
#include "perdure/system/system.hpp"

#pragma GCC visibility push(default)

namespace perdure::projection {

/// Where an event is from. A `Stored` has the same fields.
struct Origin {
  const Offset& offset;
  std::string_view kind, id;
  std::uint64_t number = 0;
  Timestamp time;
};

namespace detail {

/// A query of the tag, and the page that it read last.
class Feed {
 public:
  virtual ~Feed() = default;

  virtual void seek(System& system, std::string_view tag, const Offset& after) = 0;
  /// Gives the size of the new page, which is 0 only if it does not `wait`.
  virtual Task<Result<std::size_t>> fetch(std::size_t limit, bool wait) = 0;
  virtual Origin originOf(std::size_t index) const = 0;
};

template <class... E>
class FeedOf final : public Feed {
 public:
  void seek(System& system, std::string_view tag, const Offset& after) override {
    stream_ = system.eventsByTag<E...>(tag, after);
  }
  Task<Result<std::size_t>> fetch(std::size_t limit, bool wait) override {
    page_.clear();
    auto reading = wait ? stream_.next(limit) : stream_.poll(limit);
    PERDURE_TRY(page_, co_await reading);
    co_return page_.size();
  }
  Origin originOf(std::size_t index) const override {
    const Stored<E...>& stored = page_[index];
    return {stored.offset, stored.kind, stored.id, stored.number, stored.time};
  }

  static std::unique_ptr<Feed> make() { return std::make_unique<FeedOf>(); }
  /// `feed` is one of these.
  static const Stored<E...>& eventIn(const Feed& feed, std::size_t index) {
    return static_cast<const FeedOf&>(feed).page_[index];
  }

 private:
  EventStream<E...> stream_;
  std::vector<Stored<E...>> page_;
};

/// What the projection's actor stores for a sink.
struct Checkpoint {
  Offset offset;
  /// Empty unless the sink has a state of its own.
  AnyValue state;
  PERDURE_RECORD("perdure.projection.checkpoint", offset, state);
};

/// The results of one build. One call that waits runs at a time, and `checkpoint` may come during
/// it.
class Sink {
 public:
  explicit Sink(Offset offset) : offset_(std::move(offset)) {}
  virtual ~Sink() = default;

  /// Its results hold the events up to here. It changes at the same moment as they do.
  const Offset& offset() const { return offset_; }

  /// Comes before the other calls that wait, and again after each of their failures.
  virtual Task<Result<void>> open() { co_return {}; }
  /// Handles the first `count` events of the feed's page. If one of them fails, it sets `blamed`
  /// and may go back as far as its last checkpoint.
  virtual Task<Result<void>> take(const Feed& feed, std::size_t count,
                                  std::optional<std::size_t>& blamed) = 0;
  /// Passes over the events up to `offset`.
  virtual Task<Result<void>> moveTo(Offset offset) {
    offset_ = std::move(offset);
    co_return {};
  }
  /// It takes the place of the earlier builds. It may be called again after a crash.
  virtual Task<Result<void>> promote() { co_return {}; }
  virtual Result<Checkpoint> checkpoint() { return Checkpoint{offset_, {}}; }
  /// Why its results cannot be shown, if they cannot.
  virtual Result<void> checkReadable() const { return {}; }

 protected:
  Offset offset_;
};

/// A projection as the program declares it.
struct Definition {
  std::string name;
  std::string tag;
  Options options;
  std::unique_ptr<Feed> (*makeFeed)() = nullptr;
  std::function<std::unique_ptr<Sink>(std::uint64_t generation, const Checkpoint& from)> makeSink{};
  /// Empty if it can be rebuilt. Otherwise what it would take.
  std::string_view cannotRebuild{};
};

/// A state that is a fold of the events. After a crash it is folded again from its checkpoint.
class FoldSink final : public Sink {
 public:
  struct Type {
    /// From nothing if the value is empty. These three throw what the user's code throws.
    Result<std::shared_ptr<void>> (*load)(const AnyValue& stored);
    void (*apply)(void* state, const Feed& feed, std::size_t index);
    AnyValue (*save)(const void* state);
  };

  FoldSink(const Type& type, const Checkpoint& from);

  Task<Result<void>> open() override { co_return checkReadable(); }
  Task<Result<void>> take(const Feed& feed, std::size_t count,
                          std::optional<std::size_t>& blamed) override;
  Result<Checkpoint> checkpoint() override;
  Result<void> checkReadable() const override;

 private:
  void goBack();

  const Type& type_;
  Checkpoint saved_;
  Result<std::shared_ptr<void>> state_;
};

/// Calls a handler for each event.
class CallSink final : public Sink {
 public:
  using Handler =
      std::function<Task<Result<void>>(const Feed&, std::size_t index, std::uint64_t generation)>;

  CallSink(Handler handler, std::uint64_t generation, Offset offset)
      : Sink(std::move(offset)), handler_(std::move(handler)), generation_(generation) {}

  Task<Result<void>> take(const Feed& feed, std::size_t count,
                          std::optional<std::size_t>& blamed) override;

 private:
  const Handler handler_;
  const std::uint64_t generation_;
};

/// The exception that is being handled, as the error of a handler.
Error errorOfHandler();

}  // namespace detail
}  // namespace perdure::projection

#pragma GCC visibility pop
