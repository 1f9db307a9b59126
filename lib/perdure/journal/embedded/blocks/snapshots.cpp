#include "perdure/journal/embedded/blocks/snapshots.hpp"

#include <fmt/format.h>

namespace perdure::detail::blocks {
namespace {

Key snapshotKey(std::string_view key, std::uint64_t number) {
  return Key(Table::Snapshots).addSized(key).addNumber(number);
}

StoredSnapshot snapshotIn(std::string_view body) {
  FieldReader fields(body);
  const StoredSnapshot snapshot{fields.fixed<std::uint64_t>(),
                                fields.number(),
                                {fields.number(), fields.number()},
                                fields.rest()};
  if (snapshot.size > maxSnapshotSize ||
      snapshot.whole.size() != (snapshot.pieces ? 0 : snapshot.size)) {
    corrupt("its entry is malformed");
  }
  return snapshot;
}

}  // namespace

std::string snapshotName(std::string_view key, std::uint64_t number) {
  return fmt::format("the snapshot at event {} of actor {}", number, nameOf(key));
}

void namingSnapshot(std::string_view key, std::uint64_t number, const std::function<void()>& step) {
  try {
    step();
  } catch (const StoreFailure& failure) {
    if (!isDamage(failure)) throw;
    corrupt(fmt::format("{} is damaged: {}", snapshotName(key, number), failure.what()));
  }
}

void putSnapshot(Editor& editor, std::string_view key, std::uint64_t number,
                 const StoredSnapshot& snapshot) {
  std::string body;
  addFixed(body, snapshot.type);
  for (const auto field : {snapshot.size, snapshot.pieces.epoch, snapshot.pieces.serial}) {
    addNumber(body, field);
  }
  editor.put(snapshotKey(key, number), body.append(snapshot.whole));
}

std::optional<StoredSnapshot> findSnapshot(ReadTransaction& view, std::string_view key,
                                           std::uint64_t number) {
  const auto body = find(view, snapshotKey(key, number));
  if (!body) return std::nullopt;
  return snapshotIn(*body);
}

std::string_view snapshotPart(ReadTransaction& view, const StoredSnapshot& snapshot,
                              std::uint64_t offset) {
  if (!snapshot.pieces) return snapshot.whole.substr(offset);
  const auto piece = find(view, snapshot.pieces.pieceKey(offset));
  if (!piece || piece->empty() || piece->size() > snapshot.size - offset) {
    corrupt(fmt::format("its piece at byte {} is missing", offset));
  }
  return *piece;
}

bool dropSnapshot(Editor& editor, std::string_view key, std::uint64_t number) {
  PieceSet pieces;
  unlessDamaged([&] {
    if (const auto snapshot = findSnapshot(editor.view(), key, number)) pieces = snapshot->pieces;
  });
  editor.erase(snapshotKey(key, number));
  if (pieces) editor.put(pieces.key(Table::Loose), {});
  return static_cast<bool>(pieces);
}

std::set<PieceSet> ownedPieceSets(ReadTransaction& view) {
  std::set<PieceSet> owned;
  scanAll(view, Key(Table::Snapshots), [&](const KeyValue& entry) {
    if (const PieceSet pieces = snapshotIn(bodyOf(entry)).pieces) owned.insert(pieces);
  });
  return owned;
}

void checkNoPiecesAreStray(ReadTransaction& view) {
  const std::set<PieceSet> owned = ownedPieceSets(view);
  const Key table(Table::Pieces);
  for (auto piece = seekWithin(view, table, table); piece;) {
    const PieceSet pieces = pieceSetIn(piece->key);
    if (!owned.contains(pieces) && !find(view, pieces.key(Table::Loose))) {
      corrupt("a damaged snapshot has left pieces behind");
    }
    piece = seekWithin(view, table, pieces.pieceKey(maxSnapshotSize).successor());
  }
}

bool eraseLoosePieces(Editor& editor, std::uint64_t budget,
                      const std::function<bool(PieceSet)>& inUse) {
  std::uint64_t erased = 0;
  bool more = false;
  const Key table(Table::Loose);
  scan(editor.view(), table, table, [&](const KeyValue& loose) {
    const PieceSet pieces = pieceSetIn(loose.key);
    if (inUse(pieces)) return true;
    const Key prefix = pieces.key(Table::Pieces);
    scan(editor.view(), prefix, prefix, [&](const KeyValue& piece) {
      erased += piece.value.size();
      editor.erase(Key(piece.key));
      more = erased >= budget;
      return !more;
    });
    if (!more) editor.erase(pieces.key(Table::Loose));
    return !more;
  });
  return more;
}

}  // namespace perdure::detail::blocks
