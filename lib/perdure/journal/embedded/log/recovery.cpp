#include "perdure/journal/embedded/log/recovery.hpp"

#include <mutex>

#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/log/applier.hpp"
#include "perdure/journal/embedded/log/layered_view.hpp"
#include "perdure/journal/embedded/log/tail.hpp"

namespace perdure::detail::wal {
namespace {

[[noreturn]] void throwDamagedLog(const std::string& damage) {
  blocks::corrupt(damage +
                  ", so acknowledged writes may be lost: restore a backup, "
                  "or run `perdure journal salvage`");
}

/// The mark of a store whose format this program knows.
std::optional<LogMark> checkedMark(ReadTransaction& view) {
  if (blocks::isBlank(view)) return std::nullopt;
  blocks::readFormat(view);
  return findLogMark(view);
}

/// Whether `tail`, which was read between the marks `before` and `after`, follows on from the
/// first. Direct commits change the serial without end, but they leave an empty window empty.
bool stands(const Tail& tail, const LogMark& before, const std::optional<LogMark>& after) {
  if (!after || after->salt != before.salt || after->window != before.window) return false;
  return after->serial == before.serial || tail.writes.empty();
}

void commitTail(KeyValueStore& store, const Window& writes) {
  if (writes.empty()) {
    blocks::Editor editor(store);
    editor.begin();
    eraseLogMark(editor);
    editor.commit();
    return;
  }
  blocks::SharedBlocks shared;
  shared.store = {std::shared_ptr<void>(), &store};
  const BlockJournalOptions options;
  blocks::CommitBuilder builder(shared, options, 0);
  builder.reload();
  builder.begin();
  Applier().stage(writes, builder);
  eraseLogMark(builder.editor());
  Watchers nobody;
  builder.commit(false, nobody);
}

/// One transaction of a store, as a store whose changes go into a layer.
class ScratchStore final : public KeyValueStore {
 public:
  ScratchStore(const KeyValueStore& store, const std::shared_ptr<ReadTransaction>& base,
               const std::shared_ptr<Layer>& layer)
      : store_(store), view_(base, layer, 0) {}

  const std::string& name() const override { return store_.name(); }
  FileIdentity identity() const override { return store_.identity(); }
  std::unique_ptr<ReadTransaction> beginRead() override {
    return std::make_unique<LayeredView>(view_);
  }
  WriteTransaction& beginWrite() override { return view_; }
  std::uint64_t usedBytes() override { return 0; }

 private:
  const KeyValueStore& store_;
  LayeredView view_;
};

class StoreWithLog final : public KeyValueStore {
 public:
  StoreWithLog(std::shared_ptr<KeyValueStore> store, DamagedLog damaged)
      : store_(std::move(store)), damaged_(std::move(damaged)) {}

  const std::string& name() const override { return store_->name(); }
  FileIdentity identity() const override { return store_->identity(); }
  std::uint64_t notedEpoch() const override { return store_->notedEpoch(); }
  void checkStructure() override { store_->checkStructure(); }
  void checkInPlace() const override { store_->checkInPlace(); }
  std::uint64_t usedBytes() override { return store_->usedBytes(); }
  WriteTransaction& beginWrite() override {
    throw StoreFailure(ErrorCode::Invalid, "it is open for reading only");
  }

  // A busy writer can change the mark again and again. But all that was acknowledged before this
  // call lies in the first two windows, so once the store has those, it is enough to complete a
  // window that is half applied.
  std::unique_ptr<ReadTransaction> beginRead() override {
    const std::scoped_lock lock(mutex_);
    for (std::optional<LogMark> first;;) {
      std::unique_ptr<ReadTransaction> base = store_->beginRead();
      const std::optional<LogMark> mark = checkedMark(*base);
      if (!mark) return base;
      if (!first) first = mark;
      if (mark->salt != first->salt || mark->window >= first->window + 2) {
        if (const std::optional<Window> rest = readPartlyApplied(*store_, *mark)) {
          const std::shared_ptr<ReadTransaction> shared = std::move(base);
          return std::make_unique<LayeredView>(
              shared, layerOf(shared, *rest), rest->empty() ? 0 : mark->partlyBefore - mark->frame);
        }
      }
      if (laid_ && laid_->version == base->version() && !tailHasGrown(*store_, *mark, laid_->end)) {
        return std::make_unique<LayeredView>(std::move(base), laid_->layer, laid_->frames);
      }
      const Tail tail = (laid_ ? readTailTrusting : readTail)(*store_, *mark);
      if (!stands(tail, *mark, findLogMark(*store_->beginRead()))) continue;
      if (tail.damage) damaged_ ? damaged_(tail.end.frame) : throwDamagedLog(*tail.damage);
      const std::shared_ptr<ReadTransaction> shared = std::move(base);
      const Laid& laid = laid_.emplace(Laid{
          shared->version(), tail.end, tail.end.frame - mark->frame, layerOf(shared, tail.writes)});
      return std::make_unique<LayeredView>(shared, laid.layer, laid.frames);
    }
  }

 private:
  /// The last layer, which fits any transaction of that version.
  struct Laid {
    std::uint64_t version = 0;
    FramePlace end;
    std::uint64_t frames = 0;
    std::shared_ptr<Layer> layer;
  };

  std::shared_ptr<Layer> layerOf(const std::shared_ptr<ReadTransaction>& base,
                                 const Window& writes) const {
    auto layer = std::make_shared<Layer>();
    ScratchStore scratch(*store_, base, layer);
    commitTail(scratch, writes);
    return layer;
  }

  std::shared_ptr<KeyValueStore> store_;
  DamagedLog damaged_;
  std::mutex mutex_;
  std::optional<Laid> laid_;
};

}  // namespace

void recoverLog(KeyValueStore& store) {
  const std::optional<LogMark> mark = checkedMark(*store.beginRead());
  if (!mark) return;
  const Tail tail = readTail(store, *mark);
  if (tail.damage) throwDamagedLog(*tail.damage);
  if (!tail.writes.empty()) probe<"journal: opening applied the tail of the log">();
  commitTail(store, tail.writes);
}

std::shared_ptr<KeyValueStore> withLog(std::shared_ptr<KeyValueStore> store, DamagedLog damaged) {
  return std::make_shared<StoreWithLog>(std::move(store), std::move(damaged));
}

}  // namespace perdure::detail::wal
