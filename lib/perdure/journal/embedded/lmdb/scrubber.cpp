#include "perdure/journal/embedded/lmdb/scrubber.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <lmdb.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <span>
#include <vector>

#include "perdure/core/detail/probe.hpp"
#include "perdure/journal/embedded/lmdb/layout.hpp"

namespace perdure::detail::lmdb {
namespace {

/// Commits wait for a step. More pages take fewer syncs. No benchmark covers it.
constexpr std::uint64_t pagesScrubbedPerStep = 512;
/// Each step over the free pages reads their whole list, so a long list gets larger steps.
constexpr std::uint64_t mostStepsOverFreePages = 256;

[[noreturn]] void cannotScrub() {
  throw StoreFailure(ErrorCode::Invalid,
                     "this version of LMDB cannot be erased in place: stop the program, and "
                     "replace the store with a backup");
}

[[noreturn]] void damagedAt(std::uint64_t page) {
  throw StoreFailure(ErrorCode::Corrupt,
                     fmt::format("{} is damaged at page {}", dataFileName, page));
}

/// LMDB has no call for this, so its list of spare buffers is found by the layout of version 0.9,
/// which the fields on both sides have to confirm. Not during a write transaction.
void clearSpareBuffers(MDB_env* environment, std::size_t pageSize) {
  struct {
    std::array<int, 11> numbers;
    const char* path;
    std::array<void*, 7> mapsAndTransactions;
    std::size_t mapSize;
    off_t fileSize;
    std::size_t mostPages;
    std::array<void*, 7> tablesAndFreePages;
    char* spareBuffers;
    std::array<void*, 2> pageLists;
    unsigned numbersPerPage;
  } fields{};
  std::memcpy(&fields, environment, sizeof fields);
  const char* path = nullptr;
  if (mdb_env_get_path(environment, &path) != MDB_SUCCESS || fields.path != path ||
      fields.mostPages != fields.mapSize / pageSize ||
      fields.numbersPerPage != (pageSize - sizeof(PageHeader)) / sizeof(std::uint64_t) - 1) {
    cannotScrub();
  }
  // Each begins with a pointer to the next.
  for (char* buffer = fields.spareBuffers; buffer != nullptr;) {
    std::memset(buffer + sizeof(char*), 0, pageSize - sizeof(char*));
    std::memcpy(static_cast<void*>(&buffer), buffer, sizeof(char*));
  }
}

/// The commit that the oldest reader in any process sees, or `newest` if that is lower.
std::uint64_t oldestReadCommit(MDB_env* environment, std::uint64_t newest) {
  mdb_reader_check(environment, nullptr);
  const auto take = [](const char* line, void* oldest) {
    std::uint64_t commit = 0;
    // NOLINTNEXTLINE(cert-err34-c): LMDB prints its process, its thread and a number or "-"
    if (std::sscanf(line, "%*d %*x %" SCNu64, &commit) == 1) {
      auto& least = *static_cast<std::uint64_t*>(oldest);
      least = std::min(least, commit);
    }
    return 0;
  };
  if (mdb_reader_list(environment, take, &newest) < 0) throwFailure("list its readers", EIO);
  return newest;
}

/// A copy of a branch or a leaf.
class TreePage {
 public:
  struct Node {
    std::span<char> key;
    /// In a leaf, empty if the value overflows.
    std::span<char> value;
    /// The byte that makes its size even, if it has one.
    std::span<char> padding;
    /// A child, or the first page of a value that overflows; otherwise 0.
    std::uint64_t page = 0;
    std::uint64_t valueSize = 0;

    std::string_view keyBytes() const { return {key.data(), key.size()}; }
  };

  TreePage(const File& data, std::uint64_t number, std::size_t size)
      : number_(number), bytes_(size, '\0') {
    if (!data.read(number * size, bytes_.data(), size)) damagedAt(number);
    header_ = field<PageHeader>(0);
    if (header_.number != number || header_.lower <= sizeof header_ ||
        header_.lower > header_.upper) {
      damagedAt(number);
    }
  }

  const std::string& bytes() const { return bytes_; }
  bool isBranch() const { return (header_.flags & BranchPage) != 0; }
  std::size_t count() const { return (header_.lower - sizeof header_) / sizeof(std::uint16_t); }
  std::span<char> gap() { return part(header_.lower, header_.upper - header_.lower); }

  Node node(std::size_t index) {
    std::size_t at = field<std::uint16_t>(sizeof header_ + index * sizeof(std::uint16_t));
    const auto header = field<NodeHeader>(at);
    Node node;
    node.key = part(at + sizeof header, header.keySize);
    at += sizeof header + header.keySize;
    if (isBranch()) {
      node.page = std::uint64_t{header.flags} << 32 | header.size;
    } else if (node.valueSize = header.size; header.flags == valueOverflows) {
      node.page = field<std::uint64_t>(at);
      at += sizeof node.page;
    } else {
      node.value = part(at, header.size);
      at += header.size;
    }
    node.padding = part(at, at % 2);
    return node;
  }

 private:
  std::span<char> part(std::size_t offset, std::size_t size) {
    if (offset + size > bytes_.size()) damagedAt(number_);
    return {bytes_.data() + offset, size};
  }
  template <class T>
  T field(std::size_t offset) {
    T value;
    std::memcpy(&value, part(offset, sizeof value).data(), sizeof value);
    return value;
  }

  std::uint64_t number_;
  std::string bytes_;
  PageHeader header_{};
};

class PageScrubber final : public Scrubber {
 public:
  PageScrubber(std::shared_ptr<Environment> environment, std::filesystem::path directory)
      : environment_(std::move(environment)),
        directory_(std::move(directory)),
        data_(directory_ / dataFileName, O_RDWR) {
    MDB_stat pages{};
    if (!layoutKnown || mdb_env_stat(environment_->handle(), &pages) != MDB_SUCCESS) cannotScrub();
    pageSize_ = pages.ms_psize;
    if (data_.deviceAndInode() != environment_->dataFile().deviceAndInode()) {
      throw StoreFailure(ErrorCode::Unavailable, fmt::format("{} was replaced", dataFileName));
    }
  }

  Need step() override {
    const Need need = suspects_.empty() ? scrubPagesInUse() : scrubFreePages();
    if (std::exchange(written_, false) || need == Need::Nothing) {
      if (::fdatasync(data_.descriptor()) != 0) throwFailure("sync it to the disk", errno);
    }
    if (need != Need::Nothing) return need;
    removeFile(directory_ / unfinishedFileName);
    syncDirectory(directory_);
    return need;
  }

 private:
  struct Visit {
    std::uint64_t page = 0;
    bool listsFreePages = false;
    /// Of the value that starts in this page; 0 for a branch or a leaf.
    std::uint64_t overflowSize = 0;
  };

  MetaPage newestMeta() const {
    MDB_envinfo info{};
    mdb_env_info(environment_->handle(), &info);
    const std::uint64_t page = info.me_last_txnid % 2;
    const auto meta = readAt<MetaPage>(page * pageSize_);
    if (meta.commit != info.me_last_txnid) damagedAt(page);
    return meta;
  }

  template <class T>
  T readAt(std::uint64_t offset) const {
    T value{};
    if (!data_.read(offset, reinterpret_cast<char*>(&value), sizeof value)) {
      damagedAt(offset / pageSize_);
    }
    return value;
  }

  void write(std::uint64_t offset, std::string_view bytes) {
    written_ = true;
    while (!bytes.empty()) {
      const ssize_t count =
          ::pwrite(data_.descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count <= 0) throwFailure("overwrite deleted data", count == 0 ? ENOSPC : errno);
      bytes.remove_prefix(static_cast<std::size_t>(count));
      offset += static_cast<std::uint64_t>(count);
    }
  }

  /// Writes only where there is something else, so it fills no hole and is cheap the second time.
  void zero(std::uint64_t from, std::uint64_t to) {
    const std::string zeros(pageSize_, '\0');
    for (std::string found; from < to; from += found.size()) {
      found.assign(std::min(to - from, pageSize_ - from % pageSize_), '\0');
      // A free page may lie past the end of the file.
      data_.read(from, found.data(), found.size());
      if (!zeros.starts_with(found)) write(from, {zeros.data(), found.size()});
    }
  }

  Need scrubPagesInUse() {
    if (!pin_) pin_ = environment_->beginRead();
    const MetaPage meta = newestMeta();
    seen_.resize(meta.lastPage + 1);
    const bool wholeWalk = waiting_.empty();
    if (wholeWalk) {
      if (meta.main.root != noPage) waiting_.push_back({meta.main.root, false, 0});
      if (meta.free.root != noPage) waiting_.push_back({meta.free.root, true, 0});
    }
    for (std::uint64_t budget = pagesPerStep_; budget != 0 && !waiting_.empty();) {
      const Visit visit = waiting_.back();
      waiting_.pop_back();
      if (visit.page >= seen_.size()) damagedAt(visit.page);
      if (seen_[visit.page]) continue;
      seen_[visit.page] = true;
      budget -= std::min(budget, visit.overflowSize != 0 ? scrubOverflow(visit) : scrubPage(visit));
    }
    if (!waiting_.empty()) return Need::AnotherStep;
    if (!wholeWalk) {
      probe<"journal: a scrub walked the pages that were written meanwhile">();
      pagesPerStep_ *= 2;  // so that it catches up with any writer
      return Need::AnotherStep;
    }
    clearSpareBuffers(environment_->handle(), pageSize_);
    zero((meta.lastPage + 1) * pageSize_, data_.size());
    suspectFreePages(meta);
    pin_.reset();
    return Need::AnotherStep;
  }

  /// These two give about how many pages they read.
  std::uint64_t scrubPage(const Visit& visit) {
    TreePage page(data_, visit.page, pageSize_);
    const std::string before = page.bytes();
    std::ranges::fill(page.gap(), '\0');
    for (std::size_t index = 0; index < page.count(); ++index) {
      const TreePage::Node node = page.node(index);
      std::ranges::fill(node.padding, '\0');
      if (node.page != 0) waiting_.push_back({node.page, visit.listsFreePages, node.valueSize});
      if (!visit.listsFreePages) {
        if (page.isBranch() && index != 0) scrubSeparator(page.node(index - 1).page, node);
      } else if (!node.value.empty()) {
        std::uint64_t count = 0;
        std::memcpy(&count, node.value.data(), std::min(sizeof count, node.value.size()));
        std::ranges::fill(node.value.subspan(listSize(count, node.valueSize, visit.page)), '\0');
      }
    }
    if (page.bytes() != before) write(visit.page * pageSize_, page.bytes());
    return page.isBranch() ? page.count() : 1;
  }

  std::uint64_t scrubOverflow(const Visit& visit) {
    const std::uint64_t start = visit.page * pageSize_;
    const auto header = readAt<PageHeader>(start);
    const std::uint64_t count = std::uint64_t{header.upper} << 16 | header.lower;
    if (header.number != visit.page || visit.page + count > seen_.size()) damagedAt(visit.page);
    const std::uint64_t value = start + sizeof header;
    const std::uint64_t used = visit.listsFreePages ? listSize(readAt<std::uint64_t>(value),
                                                               visit.overflowSize, visit.page)
                                                    : visit.overflowSize;
    zero(value + used, start + count * pageSize_);
    return 2;
  }

  /// A list of free pages starts with their count, and need not fill its value.
  static std::uint64_t listSize(std::uint64_t count, std::uint64_t valueSize, std::uint64_t page) {
    if (count >= valueSize / sizeof count) damagedAt(page);
    return (count + 1) * sizeof count;
  }

  /// A separator only has to be above the keys on its left, and not above those on its right. It
  /// stays so whichever of its bytes are zeroed, after the first that tells it from the left.
  void scrubSeparator(std::uint64_t left, const TreePage::Node& right) {
    const std::string_view separator = right.keyBytes();
    if (separator == edgeKey(right.page, false)) return;
    probe<"journal: a scrub found an erased key in a branch page">();
    const std::string below = edgeKey(left, true);
    if (below >= separator) damagedAt(left);
    const auto differs = std::ranges::mismatch(separator, below).in1 - separator.begin();
    std::ranges::fill(right.key.subspan(static_cast<std::size_t>(differs) + 1), '\0');
  }

  /// The first or the last key under a page.
  std::string edgeKey(std::uint64_t number, bool last) const {
    while (true) {
      TreePage page(data_, number, pageSize_);
      const TreePage::Node node = page.node(last ? page.count() - 1 : 0);
      if (!page.isBranch()) return std::string(node.keyBytes());
      number = node.page;
    }
  }

  /// Calls `visit` with each free page under `root`, and a commit that does not use it.
  template <class F>
  void forEachFreePage(std::uint64_t root, const F& visit) const {
    if (root == noPage) return;
    TreePage page(data_, root, pageSize_);
    for (std::size_t index = 0; index < page.count(); ++index) {
      const TreePage::Node node = page.node(index);
      if (page.isBranch()) {
        forEachFreePage(node.page, visit);
        continue;
      }
      std::uint64_t commit = 0;
      std::vector<std::uint64_t> list(node.valueSize / sizeof commit);
      if (node.key.size() != sizeof commit || list.empty()) damagedAt(root);
      std::memcpy(&commit, node.key.data(), sizeof commit);
      const std::size_t size = list.size() * sizeof commit;
      if (node.page == 0) {
        std::memcpy(list.data(), node.value.data(), size);
      } else if (!data_.read(node.page * pageSize_ + sizeof(PageHeader),
                             reinterpret_cast<char*>(list.data()), size)) {
        damagedAt(node.page);
      }
      if (list.front() >= list.size()) damagedAt(root);
      for (const std::uint64_t free : std::span(list).subspan(1, list.front())) visit(free, commit);
    }
  }

  void suspectFreePages(const MetaPage& meta) {
    suspects_.resize(meta.lastPage + 1);
    std::uint64_t free = 0;
    forEachFreePage(meta.free.root, [&](std::uint64_t page, std::uint64_t) {
      if (page < 2 || page > meta.lastPage) damagedAt(page);
      suspects_[page] = true;
      ++free;
    });
    if (2 + free + meta.main.pageCounts.total() + meta.free.pageCounts.total() !=
        meta.lastPage + 1) {
      throw StoreFailure(ErrorCode::Corrupt,
                         fmt::format("{} has pages that are neither in use nor free: stop the "
                                     "program, and run `perdure journal compact` first",
                                     dataFileName));
    }
    pagesPerStep_ = std::max(pagesScrubbedPerStep, free / mostStepsOverFreePages);
    awaited_ = meta.commit;
  }

  Need scrubFreePages() {
    const MetaPage meta = newestMeta();
    // The older meta page is a reader too: it is what a damaged newer one falls back to.
    if (meta.commit <= awaited_) return Need::Commit;
    const std::uint64_t oldest = oldestReadCommit(environment_->handle(), meta.commit - 1);
    if (oldest < awaited_) return Need::ReadersToEnd;

    std::vector<bool> remaining(suspects_.size());
    bool done = true;
    std::uint64_t budget = pagesPerStep_;
    forEachFreePage(meta.free.root, [&](std::uint64_t page, std::uint64_t commit) {
      if (page >= suspects_.size() || !suspects_[page]) return;
      if (commit <= oldest && budget != 0) {
        --budget;
        return zero(page * pageSize_, (page + 1) * pageSize_);
      }
      if (budget != 0) awaited_ = std::max(awaited_, commit);
      remaining[page] = true;
      done = false;
    });
    suspects_.swap(remaining);
    return done ? Need::Nothing : Need::AnotherStep;
  }

  std::shared_ptr<Environment> environment_;
  std::filesystem::path directory_;
  File data_;
  std::uint64_t pageSize_ = 0;
  std::uint64_t pagesPerStep_ = pagesScrubbedPerStep;
  bool written_ = false;

  std::unique_ptr<ReadTransaction> pin_;
  std::vector<bool> seen_;
  std::vector<Visit> waiting_;

  /// The free pages that are still to be zeroed. Empty until the pages in use are clean.
  std::vector<bool> suspects_;
  /// The next of those can be zeroed once nothing leads to a commit before this one.
  std::uint64_t awaited_ = 0;
};

}  // namespace

std::unique_ptr<Scrubber> makePageScrubber(std::shared_ptr<Environment> environment,
                                           const std::filesystem::path& directory) {
  return std::make_unique<PageScrubber>(std::move(environment), directory);
}

}  // namespace perdure::detail::lmdb
