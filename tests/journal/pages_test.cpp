// Flipped bits in LMDB's own structures, which have no checksums.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <map>

#include "journal/rig.hpp"
#include "perdure/journal/embedded/lmdb/pages.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

const auto lmdbPageSize = static_cast<std::size_t>(::getpagesize());
/// Where the fields of a meta page are, in LMDB 0.9 on a 64-bit machine.
constexpr std::size_t metaMainTree = 88;
constexpr std::size_t metaRoot = 128;
constexpr std::size_t metaCommit = 144;
constexpr std::size_t metaEnd = 152;

using Contents = std::map<std::string, std::string>;

Contents contentsOf(KeyValueStore& store) {
  Contents contents;
  const auto view = store.beginRead();
  for (std::string next(1, '\0'); const auto entry = view->atOrAfter(next);) {
    contents.emplace(entry->key, entry->value);
    next.assign(entry->key).push_back('\0');
  }
  return contents;
}

/// A closed store, whose file a test damages and puts back.
class DamagedStore {
 public:
  Result<std::shared_ptr<KeyValueStore>> open(bool writing) const {
    return writing ? lmdb::openForWriting(directory.path(), 1 << 20)
                   : lmdb::openForReading(directory.path());
  }
  void commit(int number, int entries) const {
    const auto store = must(open(true));
    WriteTransaction& change = store->beginWrite();
    for (int i = 0; i < entries; ++i) {
      change.put(fmt::format("{:03}", i * 7 % 100), std::string(i == 0 ? 5000 : 100 + number, 'x'));
    }
    change.commit();
  }
  void flip(std::size_t bit) const {
    const lmdb::File data(path, O_RDWR);
    char byte = 0;
    REQUIRE(data.read(bit / 8, &byte, 1));
    byte = static_cast<char>(byte ^ (1 << bit % 8));
    REQUIRE(::pwrite(data.descriptor(), &byte, 1, static_cast<off_t>(bit / 8)) == 1);
  }
  std::uint64_t numberAt(std::size_t offset) const {
    std::uint64_t number = 0;
    REQUIRE(lmdb::File(path, O_RDONLY).read(offset, reinterpret_cast<char*>(&number), 8));
    return number;
  }
  /// Where it starts in the file.
  std::size_t newestMeta() const {
    return numberAt(lmdbPageSize + metaCommit) > numberAt(metaCommit) ? lmdbPageSize : 0;
  }

  /// Flips each bit from byte `from` to byte `to` of both meta pages in turn.
  void checkMetaFlips(std::size_t from, std::size_t to, bool writing) const {
    const std::string sound = readFile(path);
    const Contents expected = contentsOf(*must(open(false)));
    const std::uint64_t used = must(open(false))->usedBytes();
    for (const std::size_t page : {std::size_t{0}, lmdbPageSize}) {
      for (std::size_t bit = (page + from) * 8; bit < (page + to) * 8; ++bit) {
        CAPTURE(page, bit / 8 - page, bit % 8, writing);
        flip(bit);
        if (const auto store = open(writing)) {
          REQUIRE((contentsOf(**store) == expected));
          REQUIRE((*store)->usedBytes() == used);
        }
        if (writing) {
          writeFile(path, sound);
        } else {
          flip(bit);
        }
      }
    }
  }

  const TempDir directory;
  const std::string path = directory / "data.mdb";
};

TEST_CASE_METHOD(DamagedStore, "a flipped bit in a commit number never undoes a commit") {
  for (int number = 1; number <= 9; ++number) {
    CAPTURE(number);
    commit(number, number == 1 ? 100 : 3);
    for (const bool writing : {false, true}) checkMetaFlips(metaCommit, metaCommit + 1, writing);
  }
}

TEST_CASE_METHOD(DamagedStore, "any flipped bit in a meta page is harmless or reported") {
  SECTION("in a store with free pages") {
    for (int number = 1; number <= 6; ++number) commit(number, number == 1 ? 100 : 3);
  }
  SECTION("in a store of format version 1") {
    writeFile(path, readFile(PERDURE_RELEASE_STORE));
    checkMetaFlips(metaCommit, metaCommit + 1, true);
  }
  checkMetaFlips(0, metaEnd, false);
}

TEST_CASE_METHOD(DamagedStore, "a writer repairs a last commit that passes for the one before") {
  for (int number = 1; number <= 6; ++number) commit(number, 10 * number);
  const std::string sound = readFile(path);
  flip((newestMeta() + metaCommit) * 8 + 1);
  CHECK(failsWith(open(false), ErrorCode::Corrupt, "hides its last commit"));
  must(open(true));
  CHECK((readFile(path) == sound));
}

TEST_CASE_METHOD(DamagedStore, "opening checks a meta page even if it reads few other pages") {
  for (int number = 1; number <= 6; ++number) commit(number, number == 1 ? 100 : 3);
  const lmdb::File data(path, O_RDONLY);
  const auto passes = [&] { return attempt("it", [&] { lmdb::checkPages(data, 0); }).has_value(); };
  REQUIRE(passes());
  const std::size_t meta = newestMeta();
  // The root, the last page, and the depth.
  for (const auto& [from, to] :
       {std::pair(metaRoot, metaCommit), std::pair(metaMainTree + 6, metaMainTree + 8)}) {
    for (std::size_t bit = (meta + from) * 8; bit < (meta + to) * 8; ++bit) {
      CAPTURE(bit / 8 - meta, bit % 8);
      flip(bit);
      REQUIRE_FALSE(passes());
      flip(bit);
    }
  }
}

TEST_CASE_METHOD(DamagedStore, "a flipped flag is reported in every page that is in use") {
  for (int number = 1; number <= 4; ++number) commit(number, 100);
  constexpr std::size_t flags = 10;
  const auto reported = [&](std::size_t bit) {
    flip(bit);
    const bool failed = !open(false);
    flip(bit);
    return failed;
  };
  int inUse = 0;
  for (std::size_t page = 2; page < readFile(path).size() / lmdbPageSize; ++page) {
    // A page that is read at all must have its own number.
    if (!reported(page * lmdbPageSize * 8)) continue;
    ++inUse;
    for (std::size_t bit = 0; bit < 16; ++bit) {
      CAPTURE(page, bit);
      CHECK(reported((page * lmdbPageSize + flags) * 8 + bit));
    }
  }
  CHECK(inUse >= 3);
}

TEST_CASE_METHOD(DamagedStore,
                 "a flipped key of a branch page that passes verify misleads nobody") {
  Rig rig(1);
  must(rig.open(directory.path()));
  // Entries that nothing else in the store refers to.
  for (int i = 0; i < 60; ++i) {
    must(rig.run(rig->pinPeerStore(fmt::format("{:02}", i), std::string(200, 'x'), true)));
  }
  must(rig->backup(directory / "saved"));
  rig.close();
  const DamagedStore copy;
  writeFile(copy.path, readFile(directory / "saved/data.mdb"));
  const Contents expected = contentsOf(*must(copy.open(false)));

  const std::size_t root = copy.numberAt(copy.newestMeta() + metaRoot) * lmdbPageSize;
  const std::size_t nodes = copy.numberAt(root + 8) >> 48;
  int reported = 0;
  for (std::size_t bit = (root + nodes) * 8; bit < (root + nodes + 54) * 8; ++bit) {
    CAPTURE(bit / 8 - root, bit % 8);
    copy.flip(bit);
    if (rig.open(copy.directory.path(), {.readOnly = true}) &&
        must(rig->verify({})).problems.empty()) {
      const auto store = must(copy.open(false));
      REQUIRE(std::ranges::all_of(expected, [&](const auto& entry) {
        return store->beginRead()->get(entry.first) == entry.second;
      }));
    } else {
      ++reported;
    }
    rig.close();
    copy.flip(bit);
  }
  CHECK(reported > 0);
}

}  // namespace
}  // namespace perdure::test
