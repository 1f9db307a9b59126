#include "perdure/journal/embedded/blocks/opening.hpp"

#include "perdure/journal/embedded/blocks/branches.hpp"
#include "perdure/journal/embedded/blocks/manifest.hpp"

namespace perdure::detail::blocks {

Opening claim(KeyValueStore& store, Platform& platform) {
  const bool blank = isBlank(*store.beginRead());
  Opening opening = blank ? Opening{Lineage::draw(platform)} : inspect(store);
  opening.branched = !blank && isCopy(store);

  Editor editor(store);
  editor.begin();
  LogState state = blank ? LogState() : readState(editor.view());
  if (opening.branched) {
    // Should this be cut short, the next writer has to finish it, whatever else it finds.
    putFormat(editor, opening.lineage, std::nullopt);
    putBranchPoints(editor, opening.lineage.current().number);
    opening.lineage.branch(platform);
  }
  putFormat(editor, opening.lineage, store.identity());
  opening.epoch = ++state.epoch;
  putState(editor, state);
  editor.commit();
  // Only after the commit, so that no crash leaves the note ahead of the contents.
  store.noteEpoch(opening.epoch);
  return opening;
}

Opening inspect(KeyValueStore& store) {
  const auto view = store.beginRead();
  Format format = readFormat(*view);
  const std::uint64_t epoch = readState(*view).epoch;
  return {std::move(format.lineage), epoch};
}

bool isCopy(KeyValueStore& store) {
  // The note is read first, since a writer may be opening the store meanwhile.
  const std::uint64_t noted = store.notedEpoch();
  const auto view = store.beginRead();
  const Format format = readFormat(*view);
  if (noted > readState(*view).epoch) return true;
  if (format.version == oldestFormatVersion) {
    // It has no home. But a writer's first commit stores no block, and that of a backup may.
    const Key blocks(Table::Blocks);
    return view->version() == 1 && seekWithin(*view, blocks, blocks).has_value();
  }
  return !format.home || !format.home->matches(store.identity());
}

void disown(KeyValueStore& store) {
  Editor editor(store);
  editor.begin();
  putFormat(editor, readFormat(editor.view()).lineage, std::nullopt);
  editor.commit();
}

}  // namespace perdure::detail::blocks
