// The layout of LMDB 0.9's files on 64-bit machines. It is not in lmdb.h.
#pragma once

#include <lmdb.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace perdure::detail::lmdb {

inline constexpr bool layoutKnown = MDB_VERSION_MAJOR == 0 && MDB_VERSION_MINOR == 9 &&
                                    MDB_VERSION_PATCH < 70 && sizeof(std::size_t) == 8;
inline constexpr std::uint32_t fileMagic = 0xBEEFC0DE;
inline constexpr std::uint32_t fileVersion = 1;
inline constexpr std::uint64_t noPage = ~std::uint64_t{0};
/// A page in the file has no other flag. LMDB would take one for its own mark on a page in memory,
/// and leave that page out of the next commit.
enum PageKind : std::uint16_t { BranchPage = 1, LeafPage = 2, OverflowPage = 4 };
inline constexpr std::uint16_t valueOverflows = 1;

struct PageHeader {
  std::uint64_t number;
  std::uint16_t unused;
  std::uint16_t flags;
  /// The ends of the free space. In an overflow page, the two halves of a count of pages.
  std::uint16_t lower;
  std::uint16_t upper;
};
struct NodeHeader {
  /// The size of the value. In a branch, with `flags` above it, the number of the child.
  std::uint32_t size;
  std::uint16_t flags;
  std::uint16_t keySize;
};
struct PageCounts {
  std::uint64_t branches = 0;
  std::uint64_t leaves = 0;
  std::uint64_t overflows = 0;

  bool operator==(const PageCounts&) const = default;
  std::uint64_t total() const { return branches + leaves + overflows; }
};
struct Tree {
  std::uint32_t pageSize;
  std::uint16_t flags;
  std::uint16_t depth;
  PageCounts pageCounts;
  std::uint64_t entries;
  std::uint64_t root;
};
struct MetaPage {
  PageHeader header;
  std::uint32_t magic;
  std::uint32_t version;
  std::uint64_t address;
  std::uint64_t mapSize;
  Tree free;
  Tree main;
  std::uint64_t lastPage;
  std::uint64_t commit;
};

}  // namespace perdure::detail::lmdb
