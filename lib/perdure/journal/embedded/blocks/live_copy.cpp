#include "perdure/journal/embedded/blocks/live_copy.hpp"

#include <algorithm>

#include "perdure/journal/embedded/blocks/block_pruner.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/journal/embedded/blocks/whole_view.hpp"

namespace perdure::detail::blocks {
namespace {

/// A backup can be cancelled only at a report, and deleted entries lead to no commit.
constexpr std::uint64_t entriesPerReport = 256;

class LiveCopy {
 public:
  LiveCopy(KeyValueStore& from, KeyValueStore& to, const ProgressCallback& progress)
      : total_(from.usedBytes()),
        progress_(progress),
        whole_(from),
        editor_(to),
        trimPoints_([this](std::string_view key) { return whole_.head(key); }),
        ownedPieces_(ownedPieceSets(whole_.view())) {}

  void run(const std::optional<FileIdentity>& home) {
    editor_.begin();
    putFormat(editor_, readFormat(whole_.view()).lineage, home);
    scan(whole_.view(), {}, Key(Table::Format).successor(), [this](const KeyValue& entry) {
      copy(entry);
      done_ += entry.key.size() + entry.value.size();
      endEntry();
      return true;
    });
    whole_.recentHeads().forEach([this](const RecentHead& recent) {
      const Timestamp indexedWake = storedHead(whole_.view(), recent.key).wake;
      putHead(editor_, recent.key, whole_.head(recent.key), indexedWake);
      endEntry();
    });
    StoreState state = readState(whole_.view());
    state.rescanFrom = whole_.recentHeads().nextBlock();
    state.deadBytes = 0;
    state.keptBytes = blockBytes_;
    putState(editor_, state);
    editor_.commit();
    if (progress_) progress_(total_, total_);
  }

 private:
  void copy(const KeyValue& entry) {
    switch (static_cast<Table>(entry.key.front())) {
      case Table::Blocks:
        return copyBlock(entry);
      case Table::TagPages:
        return copyTagPage(entry);
      case Table::Loose:
        return;
      case Table::Pieces:
        if (!ownedPieces_.contains(pieceSetIn(entry.key))) return;
        break;
      case Table::Marks:
        // Reads do without a damaged mark.
        if (isDeadMark(entry.key) || !bodyMatches(entry)) return;
        break;
      default:
        break;
    }
    bodyOf(entry);
    editor_.putWhole(entry.key, entry.value, true);
  }

  void copyBlock(const KeyValue& entry) {
    pruner_.read(entry, trimPoints_);
    const std::string_view block = pruner_.prune();
    blockBytes_ += block.size();
    if (!block.empty()) editor_.putWhole(entry.key, block, true);
  }

  void copyTagPage(const KeyValue& entry) {
    std::string page = pruneTagPage(whole_.view(), bodyOf(entry), [this](std::string_view key) {
      return trimPoints_.of(key, Stream::Events);
    });
    absorbTombstonePage(editor_, entry.key, page);
    if (!page.empty()) editor_.put(entry.key, page);
  }

  bool isDeadMark(std::string_view key) {
    FieldReader fields(key);
    fields.take(1);
    const std::string_view actor = takeSized(fields);
    const Stream stream = fields.fixed<char>() == 'e' ? Stream::Events : Stream::Ledger;
    return lastNumberOf(key) <= trimPoints_.of(actor, stream);
  }

  void endEntry() {
    if (editor_.written() >= bulkCommitBytes) {
      editor_.commit();
      editor_.begin();
    } else if (entries_++ % entriesPerReport != 0) {
      return;
    }
    if (progress_) progress_(std::min(done_, total_), total_);
  }

  const std::uint64_t total_;
  const ProgressCallback& progress_;
  WholeView whole_;
  Editor editor_;
  TrimPoints trimPoints_;
  const std::set<PieceSet> ownedPieces_;
  BlockPruner pruner_;
  std::uint64_t done_ = 0;
  std::uint64_t entries_ = 0;
  std::uint64_t blockBytes_ = 0;
};

}  // namespace

void copyLiveEntries(KeyValueStore& from, KeyValueStore& to,
                     const std::optional<FileIdentity>& home, const ProgressCallback& progress) {
  LiveCopy(from, to, progress).run(home);
}

}  // namespace perdure::detail::blocks
