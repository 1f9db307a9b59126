// A reader, and a counter for each word. Neither has a line about crashes: the reader stores how
// far it has read in the same write as the deliveries for that stretch, and a delivery takes effect
// exactly once.
#pragma once

#include <algorithm>
#include <perdure/perdure.hpp>

#include "text_file.hpp"

namespace wordcount {

using perdure::Messages;
using perdure::PersistentActor;
using perdure::Result;
using perdure::Task;

/// Keeps the journal small and recovery short, however long the file is.
inline constexpr perdure::PersistenceOptions forgetHistory{.snapshotEvery = 1000,
                                                           .deleteEventsOnSnapshot = true};

struct Add {
  std::uint64_t count = 0;
  PERDURE_RECORD("counter.add", count);
};
struct GetCount {
  using Reply = std::uint64_t;
};

struct Added {
  std::uint64_t count = 0;
  PERDURE_RECORD("counter.added", count);
};
struct Total {
  using Events = perdure::Events<Added>;
  std::uint64_t count = 0;
  void apply(const Added& event) { count += event.count; }
  PERDURE_RECORD("counter.total", count);
};

/// Its name is its word.
class Counter : public PersistentActor<Total, Messages<Add, GetCount>> {
 public:
  perdure::PersistenceOptions options() const override { return forgetHistory; }

  Task<void> handle(Add add) { co_await persistAsync(Added{add.count}); }
  Task<std::uint64_t> handle(GetCount) { co_return state().count; }
};

/// Reads the next stretch and answers with the position. It answers with the end of the file only
/// once every word is counted.
struct ReadOn {
  using Reply = std::uint64_t;
};

struct Opened {
  std::string digest;
  PERDURE_RECORD("reader.opened", digest);
};
struct Advanced {
  std::uint64_t position = 0;
  PERDURE_RECORD("reader.advanced", position);
};
struct Bookmark {
  using Events = perdure::Events<Opened, Advanced>;
  std::string digest;
  std::uint64_t position = 0;
  void apply(const Opened& event) { digest = event.digest; }
  void apply(const Advanced& event) { position = event.position; }
  PERDURE_RECORD("reader.bookmark", digest, position);
};

class Reader : public PersistentActor<Bookmark, Messages<ReadOn>> {
 public:
  Reader(const TextFile* file, perdure::Entities<Counter> counters)
      : file_(file), counters_(std::move(counters)) {}

  perdure::PersistenceOptions options() const override { return forgetHistory; }

  Task<Result<std::uint64_t>> handle(ReadOn) {
    if (state().digest.empty()) co_await persist<Opened>(file_->digest());
    if (state().digest != file_->digest()) {
      co_return perdure::fail(file_->path() + " is not the file that this journal counts; " +
                              "give the original file, or another --journal");
    }

    const std::uint64_t from = state().position;
    const std::uint64_t to = std::min(from + stretch, file_->size());
    if (from < to) {
      PERDURE_TRY(const WordCounts words,
                  co_await perdure::offload([&] { return file_->wordsBetween(from, to); }));
      perdure::Batch deliveries;
      for (const auto& [word, count] : words) deliveries.add(deliver(counters_[word], Add{count}));
      co_await persist(Advanced{to}, std::move(deliveries));
    }
    co_await unconfirmedAtMost(to < file_->size() ? maxBacklog : 0);
    co_return to;
  }

 private:
  /// Together these bound the memory that reading takes.
  static constexpr std::uint64_t stretch = 16 << 10;
  static constexpr std::size_t maxBacklog = 10'000;

  const TextFile* file_;
  perdure::Entities<Counter> counters_;
};

}  // namespace wordcount
