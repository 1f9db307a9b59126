#include "perdure/journal/embedded/blocks/opening.hpp"

#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/blocks/branches.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"

namespace perdure::detail::blocks {

OpenedStore openAsWriter(KeyValueStore& store, Platform& platform) {
  const bool blank = isBlank(*store.beginRead());
  OpenedStore opened = blank ? OpenedStore{Lineage::draw(platform)} : openAsReader(store);
  opened.branched = !blank && isCopy(store);

  Editor editor(store);
  editor.begin();
  StoreState state = blank ? StoreState() : readState(editor.view());
  if (opened.branched) {
    probe<"journal: a copy of a store began a generation">();
    // Should this be cut short, the next writer has to finish it, whatever else it finds.
    putFormat(editor, opened.lineage, std::nullopt);
    putBranchPoints(editor, opened.lineage.current().number);
    opened.lineage.branch(platform);
  }
  putFormat(editor, opened.lineage, store.identity());
  opened.epoch = ++state.epoch;
  putState(editor, state);
  editor.commit();
  // Only after the commit, so that no crash leaves the note ahead of the contents.
  store.noteEpoch(opened.epoch);
  return opened;
}

OpenedStore openAsReader(KeyValueStore& store) {
  const auto view = store.beginRead();
  StoreFormat format = readFormat(*view);
  const std::uint64_t epoch = readState(*view).epoch;
  return {std::move(format.lineage), epoch};
}

bool isCopy(KeyValueStore& store) {
  // The note is read first, since a writer may be opening the store meanwhile.
  const std::uint64_t noted = store.notedEpoch();
  const auto view = store.beginRead();
  const StoreFormat format = readFormat(*view);
  if (noted > readState(*view).epoch) return true;
  if (format.version == oldestFormatVersion) {
    // Version 1 records no home. But a writer's first commit stores no block, and a backup's may.
    const Key blocks(Table::Blocks);
    return view->version() == 1 && seekWithin(*view, blocks, blocks).has_value();
  }
  return !format.home || !format.home->matches(store.identity());
}

void clearHome(KeyValueStore& store) {
  Editor editor(store);
  editor.begin();
  putFormat(editor, readFormat(editor.view()).lineage, std::nullopt);
  editor.commit();
}

}  // namespace perdure::detail::blocks
