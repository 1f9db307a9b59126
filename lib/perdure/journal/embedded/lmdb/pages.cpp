#include "perdure/journal/embedded/lmdb/pages.hpp"

#include <fmt/format.h>
#include <lmdb.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "perdure/journal/embedded/key_value.hpp"
#include "perdure/journal/embedded/lmdb/layout.hpp"

namespace perdure::detail::lmdb {
namespace {

[[noreturn]] void damagedFile(std::string_view what) {
  throw StoreFailure(ErrorCode::Corrupt,
                     fmt::format("{} {}: restore a backup", dataFileName, what));
}

[[noreturn]] void truncatedFile() { damagedFile("is truncated"); }

[[noreturn]] void damagedHeader() { damagedFile("has a damaged header"); }

std::array<MetaPage, 2> readMetaPages(const File& data) {
  std::array<MetaPage, 2> metas{};
  auto& [first, second] = metas;
  const bool whole = data.read(0, reinterpret_cast<char*>(&first), sizeof first);
  if (data.size() < sizeof first.header + sizeof first.magic) truncatedFile();
  if (first.magic != fileMagic || (whole && first.version != fileVersion)) {
    throwFailure("read it, since it is not a Perdure journal", MDB_INVALID);
  }
  if (!whole) truncatedFile();
  const std::uint32_t pageSize = first.free.pageSize;
  if (!std::has_single_bit(pageSize) || pageSize < 512) damagedHeader();
  if (!data.read(pageSize, reinterpret_cast<char*>(&second), sizeof second)) truncatedFile();
  return metas;
}

/// The two meta pages, as their commit numbers order them.
struct Header {
  MetaPage newest;
  MetaPage older;

  bool operator==(const Header& other) const {
    return std::memcmp(this, &other, sizeof *this) == 0;
  }
};

Header readHeader(const File& data) {
  // A writer may be at work, so read until nothing moves.
  std::array<MetaPage, 2> metas = readMetaPages(data);
  for (bool steady = false; !steady;) {
    const std::array<MetaPage, 2> before = std::exchange(metas, readMetaPages(data));
    steady = std::memcmp(before.data(), metas.data(), sizeof metas) == 0;
  }
  const bool odd = metas[1].commit > metas[0].commit;
  const MetaPage& newest = metas[odd ? 1 : 0];
  const MetaPage& older = metas[odd ? 0 : 1];
  const std::uint32_t pageSize = newest.free.pageSize;
  if (newest.commit - older.commit != (newest.commit == 0 ? 0 : 1) ||
      (newest.commit % 2 == 1) != odd || pageSize != older.free.pageSize ||
      (newest.free.flags & 0xFF) != MDB_INTEGERKEY || newest.lastPage == 0 ||
      newest.lastPage >= newest.mapSize / pageSize) {
    damagedHeader();
  }
  return {newest, older};
}

/// Through the pages of one commit: first `checkFreePages`, then `checkEntries`.
class PageWalk {
 public:
  PageWalk(const File& data, const MetaPage& meta)
      : data_(data),
        meta_(meta),
        pageSize_(meta_.free.pageSize),
        pagesInFile_(data.size() / pageSize_),
        claimed_(std::min(pagesInFile_, meta_.lastPage + 1)),
        page_(pageSize_, '\0') {}

  /// Gives the last commit that freed any, or 0. It reads every list, since a damaged root may lead
  /// to an earlier commit's pages, and those look sound but for being listed here.
  std::uint64_t checkFreePages() {
    budget_ = everyPage;
    walk(meta_.free, true);
    return lastFreeing_;
  }

  void checkEntries(std::uint64_t budget) {
    if (meta_.main.flags != 0) damagedHeader();
    // Free pages at the end need never have been written, so a short file may be whole.
    const bool fileIsShort = pagesInFile_ <= meta_.lastPage;
    budget_ = fileIsShort ? everyPage : budget;
    walk(meta_.main, false);
    // A writer takes new pages from after the last one. Pages that nothing lists do no harm.
    const std::uint64_t pages = meta_.lastPage + 1;
    const PageCounts& counts = meta_.main.pageCounts;
    const std::uint64_t listed = 2 + meta_.free.pageCounts.total() + freePages_ + counts.total();
    if (listed > pages || (fileIsShort && listed < pages)) damagedHeader();
  }

 private:
  [[noreturn]] void damagedPage() const { damagedFile(fmt::format("is damaged at page {}", at_)); }

  template <class T>
  T field(std::size_t offset) const {
    T value;
    if (offset + sizeof value > page_.size()) damagedPage();
    std::memcpy(&value, page_.data() + offset, sizeof value);
    return value;
  }

  /// No page has two uses.
  void claim(std::uint64_t first, std::uint64_t count, bool free) {
    if (first < 2 || first > meta_.lastPage || count > meta_.lastPage + 1 - first) damagedPage();
    if (first + count > pagesInFile_) {
      if (free) return;
      truncatedFile();
    }
    for (std::uint64_t page = first; page < first + count; ++page) {
      if (claimed_[page]) damagedPage();
      claimed_[page] = true;
    }
  }

  void read(std::uint64_t offset, void* into, std::size_t size) {
    if (!data_.read(offset, static_cast<char*>(into), size)) truncatedFile();
    if (budget_ != 0) --budget_;
  }

  void walk(const Tree& tree, bool listsFreePages) {
    entries_ = 0;
    counts_ = {};
    waiting_.clear();
    if (tree.root != noPage) waiting_.emplace_back(tree.root, tree.depth);
    bool whole = true;
    while (!waiting_.empty()) {
      // Past the budget one path still leads down, to show that the tree has its depth.
      if (budget_ == 0 && waiting_.size() > 1) {
        waiting_.erase(waiting_.begin(), waiting_.end() - 1);
        whole = false;
      }
      const auto [number, height] = waiting_.front();
      waiting_.pop_front();
      checkPage(number, height, listsFreePages);
    }
    if (!whole) return;
    if (entries_ != tree.entries) damagedFile("has lost entries");
    if (counts_ != tree.pageCounts) damagedHeader();
  }

  void checkPage(std::uint64_t number, unsigned height, bool listsFreePages) {
    at_ = number;
    claim(number, 1, false);
    read(number * pageSize_, page_.data(), pageSize_);
    const auto header = field<PageHeader>(0);
    if (header.number != number || height == 0 || header.lower <= sizeof header ||
        header.lower % 2 != 0 || header.lower > header.upper ||
        header.flags != (height == 1 ? LeafPage : BranchPage)) {
      damagedPage();
    }
    ++(height == 1 ? counts_.leaves : counts_.branches);
    // The nodes must fill the end of the page exactly.
    std::vector<std::pair<std::size_t, std::size_t>> nodes;
    for (std::size_t slot = sizeof header; slot < header.lower; slot += 2) {
      const std::size_t start = field<std::uint16_t>(slot);
      const std::size_t end = checkNode(start, height, listsFreePages);
      nodes.emplace_back(start, end + end % 2);
    }
    std::ranges::sort(nodes);
    std::size_t filled = header.upper;
    for (const auto& [start, end] : nodes) {
      if (start != std::exchange(filled, end)) damagedPage();
    }
    if (filled != pageSize_) damagedPage();
  }

  /// Gives where it ends.
  std::size_t checkNode(std::size_t start, unsigned height, bool listsFreePages) {
    const auto node = field<NodeHeader>(start);
    const std::size_t value = start + sizeof node + node.keySize;
    if (height > 1) {
      waiting_.emplace_back(std::uint64_t{node.flags} << 32 | node.size, height - 1);
      return value;
    }
    if (node.flags > valueOverflows) {
      throwFailure("read it, since it is damaged or is not a Perdure journal", MDB_INCOMPATIBLE);
    }
    ++entries_;
    const bool overflows = node.flags == valueOverflows;
    const std::size_t end = value + (overflows ? sizeof(std::uint64_t) : node.size);
    if (end > pageSize_) damagedPage();
    const std::uint64_t offset =
        overflows ? checkOverflow(field<std::uint64_t>(value), node.size) : 0;
    if (!listsFreePages) return end;

    const auto commit = field<std::uint64_t>(start + sizeof node);
    if (node.keySize != sizeof commit || commit <= std::exchange(lastFreeing_, commit))
      damagedPage();
    std::vector<std::uint64_t> list(node.size / sizeof(std::uint64_t));
    if (list.empty()) damagedPage();
    if (overflows) {
      read(offset, list.data(), list.size() * sizeof(std::uint64_t));
    } else {
      std::memcpy(list.data(), page_.data() + value, list.size() * sizeof(std::uint64_t));
    }
    checkFreeList(list);
    return end;
  }

  /// Gives where the value starts in the file.
  std::uint64_t checkOverflow(std::uint64_t number, std::uint64_t size) {
    claim(number, 1, false);
    PageHeader header{};
    read(number * pageSize_, &header, sizeof header);
    const std::uint64_t count = std::uint64_t{header.upper} << 16 | header.lower;
    if (header.number != number || header.flags != OverflowPage ||
        count * pageSize_ < sizeof header + size) {
      damagedPage();
    }
    counts_.overflows += count;
    if (count > 1) claim(number + 1, count - 1, false);
    return number * pageSize_ + sizeof header;
  }

  /// A count, then that many pages in falling order.
  void checkFreeList(const std::vector<std::uint64_t>& list) {
    if (list.front() >= list.size()) damagedPage();
    for (std::size_t i = 1; i <= list.front(); ++i) {
      if (i > 1 && list[i] >= list[i - 1]) damagedPage();
      claim(list[i], 1, true);
    }
    freePages_ += list.front();
  }

  const File& data_;
  MetaPage meta_;
  std::uint64_t pageSize_;
  std::uint64_t pagesInFile_;
  std::uint64_t budget_ = 0;
  std::vector<bool> claimed_;
  /// Pages, with their heights in the tree.
  std::deque<std::pair<std::uint64_t, unsigned>> waiting_;
  std::uint64_t entries_ = 0;
  PageCounts counts_;
  std::uint64_t freePages_ = 0;
  std::uint64_t lastFreeing_ = 0;
  std::uint64_t at_ = 0;
  std::string page_;
};

/// Whether the older meta page holds a whole commit that came after the newest. A flipped bit in
/// its number does that. So does LMDB when it has failed to write a meta page, and puts back only
/// that page's number and size; that commit may or may not count.
bool hidesLastCommit(const File& data, const Header& header) {
  try {
    PageWalk walk(data, header.older);
    // The first commit frees nothing, but nothing was stored before it.
    const bool first = header.newest.commit == 0 && header.older.main.root != noPage;
    if (walk.checkFreePages() != header.newest.commit + 1 && !first) return false;
    walk.checkEntries(everyPage);
  } catch (const StoreFailure& failure) {
    // Nothing depends on the pages of the commit before the last.
    if (failure.error().code == ErrorCode::Unavailable) throw;
    return false;
  }
  // Otherwise a writer has been reusing the pages that were read.
  return readHeader(data) == header;
}

}  // namespace

void checkHeader(const File& data) {
  if (!layoutKnown) {
    if (data.size() == 0) truncatedFile();
  } else if (hidesLastCommit(data, readHeader(data))) {
    throw StoreFailure(ErrorCode::Corrupt,
                       fmt::format("{} has a damaged header, which hides its last commit: open it "
                                   "for writing once, which repairs that",
                                   dataFileName));
  }
}

void repairHeader(const File& data) {
  if (!layoutKnown) return;
  const Header header = readHeader(data);
  if (!hidesLastCommit(data, header)) return;
  const std::uint64_t commit = header.newest.commit + 1;
  const auto offset =
      static_cast<off_t>(commit % 2 * header.newest.free.pageSize + offsetof(MetaPage, commit));
  if (::pwrite(data.descriptor(), &commit, sizeof commit, offset) < 0) {
    throwFailure("repair its header", errno);
  }
  data.sync();
}

void checkPages(const File& data, std::uint64_t budget) {
  if (!layoutKnown) return;
  const auto [newest, older] = readHeader(data);
  PageWalk walk(data, newest);
  const std::uint64_t writtenBy = walk.checkFreePages();
  // A commit frees the root that it replaces, so only one that finds the store empty frees nothing.
  const bool freed = newest.commit > 1 && older.main.root != noPage;
  if (freed ? writtenBy != newest.commit : writtenBy > newest.commit) damagedHeader();
  walk.checkEntries(budget);
}

}  // namespace perdure::detail::lmdb
