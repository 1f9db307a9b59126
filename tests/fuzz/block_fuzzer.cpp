// Any bytes, as a block and as each other kind of stored value. The checksums are made to fit, so
// that the decoders behind them are reached.
#include "perdure/core/detail/invariant.hpp"
#include "perdure/journal/embedded/blocks/snapshots.hpp"
#include "perdure/journal/embedded/blocks/sweep.hpp"
#include "perdure/journal/embedded/blocks/tags.hpp"
#include "perdure/journal/embedded/blocks/verify.hpp"
#include "perdure/testkit/detail/sim_store.hpp"

namespace {

using namespace perdure::detail;
using namespace perdure::detail::blocks;

/// Takes the whole of `bytes` for the directory, followed by their last byte as the count of runs.
std::string sealedBlock(std::string_view bytes) {
  std::string block(bytes);
  const auto count = static_cast<unsigned char>(block.back());
  block.pop_back();
  addFixed(block, static_cast<std::uint32_t>(block.size() + 16));
  addFixed(block, std::uint32_t{count});
  addFixed(block, hash(block, 1));
  return block;
}

/// Stores the runs that can be decoded, with sound checksums, and checks that they come back.
void storeRuns(Editor& editor, std::string_view bytes) {
  const std::string block = sealedBlock(bytes);
  BlockDirectory directory;
  if (!unlessDamaged([&] { directory.read(1, block); })) return;
  BlockBuilder builder;
  builder.start(1);
  for (const Run& run : directory.runs()) builder.add(run);
  const std::string_view rebuilt = builder.finish();
  for (const Run& run : directory.runs()) {
    const Run again = findRun(rebuilt, run.position);
    invariant(again.intact() && again.key == run.key && again.frames == run.frames &&
                  again.last() == run.last() && again.previous == run.previous,
              "a run is read as it was written");
  }
  editor.putWhole(blockKey(1), rebuilt, true);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  unlessDamaged([&] { findRun(bytes, positionOf(1, data[0])).intact(); });

  SimStore disk;
  const auto store = disk.connect();
  Editor editor(*store);
  editor.begin();
  putState(editor, {});
  storeRuns(editor, bytes);
  const std::string key = ActorKey::make("", "a");
  editor.put(Key(Table::Heads).add(key), bytes);
  editor.put(Key(Table::Snapshots).addSized(key).addNumber(1), bytes);
  editor.put(tagPagePrefix("t").addNumber(9), bytes);
  putTagEnd(editor, "t", 9);
  editor.commit();
  verifyStore(*store, {});

  editor.begin();
  unlessDamaged([&] { findSnapshot(editor.view(), key, 1); });
  RecentHeads heads;
  heads.catchUp(editor.view());
  SweepCursor place;
  Sweeper(editor, heads).advance(place, 2, ~std::uint64_t{0}, SweepMode::Eager);
  return 0;
}
