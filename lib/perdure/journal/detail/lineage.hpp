// Which history a store holds.
//
// A store's id survives backups and exports, so two stores with one id may have gone separate ways,
// and event 7 of an actor may be a different event in each. So a store records its home: the file
// or table in which it was last opened for writing. Backups and imports have none, and a plain copy
// has that of its original. A writer that opens a store away from its home begins a new generation
// before it writes anything, and notes how far each actor and each tag had come. Those branch
// points say which generation wrote any event. Two stores agree on an event, and on all before it,
// if they name the same generation as its writer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "perdure/core/result.hpp"
#include "perdure/core/time.hpp"

namespace perdure::detail {

class Platform;

struct Generation {
  /// 0 for a store that was never restored. It only rises along one store's history.
  std::uint64_t number = 0;
  /// Drawn at random, since two restores of one backup have the same number. 0 in generation 0.
  std::uint64_t nonce = 0;
  bool operator==(const Generation&) const = default;
};

/// The beginning of a generation other than 0.
struct Branch {
  Generation generation;
  Timestamp time;
  bool operator==(const Branch&) const = default;
};

struct Lineage {
  /// The lineage of a new store, with a random id.
  static Lineage draw(Platform& platform);

  Generation current() const { return generation(branches.size()); }
  /// `number` is at most that of the current generation.
  Generation generation(std::uint64_t number) const;
  /// Begins the next generation.
  void branch(Platform& platform);

  bool operator==(const Lineage&) const = default;

  std::string storeId;
  /// The beginnings of generations 1, 2 and so on.
  std::vector<Branch> branches{};
};

/// The two ways in which events are numbered from 1. The values are stored.
enum class Sequence : std::uint8_t { Actor = 0, Tag = 1 };

/// Where a sequence stood when a generation that had added to it ended.
struct BranchPoint {
  Sequence sequence = Sequence::Actor;
  /// The bytes of an ActorKey, or a tag.
  std::string_view name;
  /// The number of the generation that ended.
  std::uint64_t generation = 0;
  std::uint64_t last = 0;
};

/// Which generation wrote each event of one sequence.
struct Provenance {
  struct Span {
    Generation writer;
    std::uint64_t last = 0;
    bool operator==(const Span&) const = default;
  };

  Generation writerOf(std::uint64_t position) const;

  /// Oldest first. Each begins after the one before.
  std::vector<Span> ended;
  /// The writer of every event after those of `ended`.
  Generation current;
};

/// For the log of whoever has begun the current generation of `lineage`.
std::string describeBranching(const Lineage& lineage);

/// Invalid if a journal cannot keep this name of a peer, or these bytes for its store.
Result<void> checkPeerStore(std::string_view peer, std::string_view store);

}  // namespace perdure::detail
