// The journal on a file system that really has no room left.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "journal/child.hpp"
#include "journal/rig.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

/// A tmpfs that a child has mounted for itself, reached through that child's root.
class SmallDisk {
 public:
  bool skipped() const { return skips(greeting_); }
  std::string operator/(std::string_view name) const {
    return "/proc/" + std::to_string(holder_.pid()) + "/root" + mountPoint_ / name;
  }

  /// Another program takes all of the disk but `bytes`.
  void leave(std::uint64_t bytes) const {
    const lmdb::File ballast(*this / "ballast", O_RDWR | O_CREAT);
    const std::uint64_t size =
        ballast.size() + std::filesystem::space(*this / "").available - bytes;
    REQUIRE(::ftruncate(ballast.descriptor(), static_cast<off_t>(size)) == 0);
    REQUIRE(::posix_fallocate(ballast.descriptor(), 0, static_cast<off_t>(size)) == 0);
    REQUIRE(std::filesystem::space(*this / "").available == bytes);
  }

 private:
  TempDir mountPoint_;
  Process holder_{childCommand("small-disk", std::filesystem::absolute(mountPoint_.path()))};
  std::string greeting_ = holder_.readLine().value();
};

/// Files cannot grow past `bytes` while it lives. That takes no privilege.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    REQUIRE(::getrlimit(RLIMIT_FSIZE, &before_) == 0);
    const rlimit limit{bytes, before_.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_FSIZE, &limit) == 0);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

const std::vector<TestRecord> bulkyWrite(2, {std::string(60'000, 'x')});

/// Writes until the disk is full, and gives how many events that stored.
std::uint64_t fillDisk(Rig& rig) {
  std::uint64_t stored = 0;
  Result<void> written;
  while ((written = rig.write("a", bulkyWrite))) stored += bulkyWrite.size();
  CHECK(failsWith(written, ErrorCode::Full, "free some disk space"));
  CHECK(failsWith(rig->checkRoom(), ErrorCode::Full, "free some disk space"));
  return stored;
}

/// Commits values of `size` bytes until one fails, and gives how many did not.
std::uint64_t commitUntilFull(KeyValueStore& store, std::size_t size) {
  for (std::uint64_t count = 0;; ++count) {
    const Result<void> committed = attempt("it", [&] {
      WriteTransaction& change = store.beginWrite();
      change.put(std::to_string(count), std::string(size, 'x'));
      try {
        change.commit();
      } catch (const StoreFailure& failure) {
        CHECK(failure.effect() == StoreFailure::Effect::NotStored);
        throw;
      }
    });
    if (committed) continue;
    CHECK(failsWith(committed, ErrorCode::Full, "free some disk space"));
    return count;
  }
}

TEST_CASE("on a really full disk a journal refuses writes, reads, reopens, drains and resumes") {
  const SmallDisk disk;
  if (disk.skipped()) return;
  Rig rig(1);
  must(rig.open(disk / "db"));
  disk.leave(4 << 20);
  const std::uint64_t stored = fillDisk(rig);
  CHECK(stored > 40);
  disk.leave(0);

  for (int opening = 0; opening < 3; ++opening) {
    must(rig.open(disk / "db"));
    CHECK(failsWith(rig.write("a", bulkyWrite), ErrorCode::Full));
    CHECK(must(rig.payloads("a")).size() == stored);
  }
  CHECK(must(rig->verify({})).problems.empty());
  CHECK(failsWith(rig->backup(disk / "backup"), ErrorCode::Full));
  CHECK_FALSE(std::filesystem::exists(disk / "backup"));

  SECTION("once another program gives space back") { std::filesystem::remove(disk / "ballast"); }
  SECTION("once its own events are deleted") {
    must(rig.write("a", {{"an acknowledgement"}}, true));
    must(rig.deleteEvents("a", stored));
    rig.eventually([&] { return rig->stats().usedBytes < (1 << 20); });
  }
  CHECK(rig->checkRoom());
  for (int i = 0; i < 10; ++i) must(rig.write("a", bulkyWrite));
  CHECK(must(rig->verify({})).problems.empty());
}

TEST_CASE("room that was claimed is there after another program has filled the disk") {
  const SmallDisk disk;
  if (disk.skipped()) return;
  const auto store = must(lmdb::openForWriting(disk / "db", 64 << 20));
  disk.leave(8 << 20);
  CHECK_FALSE(store->claimRoom(9 << 20));
  CHECK(std::filesystem::space(disk / "").available == 8 << 20);
  REQUIRE(store->claimRoom(4 << 20));
  disk.leave(0);
  CHECK(store->claimRoom(4 << 20));
  // The last of these meets the end of the disk in the middle of a system call.
  CHECK(commitUntilFull(*store, 300'000) * 300'000 > (4 << 20));
  CHECK_FALSE(store->claimRoom(1));
  std::filesystem::remove(disk / "ballast");
  CHECK(store->claimRoom(1));
  store->checkStructure();
}

TEST_CASE("a full disk with no room for the table of readers raises no signal") {
  const SmallDisk disk;
  if (disk.skipped()) return;
  Rig rig(1);
  must(rig.open(disk / "db"));
  must(rig.write("a", {{"x"}}));
  rig.close();
  std::filesystem::resize_file(disk / "db/lock.mdb", 0);
  // As LMDB leaves it, or as a copy that keeps holes does.
  if (GENERATE(false, true)) std::filesystem::resize_file(disk / "db/lock.mdb", 8192);
  disk.leave(0);
  CHECK(failsWith(rig.open(disk / "db"), ErrorCode::Full, "free some disk space"));
  CHECK(failsWith(rig.open(disk / "new"), ErrorCode::Full, "free some disk space"));
  must(rig.open(disk / "db", {.readOnly = true}));
  CHECK(must(rig.payloads("a")).size() == 1);

  std::filesystem::remove(disk / "ballast");
  must(rig.open(disk / "db"));
  must(rig.open(disk / "new"));
}

TEST_CASE("a file that may grow no further is full, also in the middle of a write") {
  const TempDir directory;
  const auto store = must(lmdb::openForWriting(directory.path(), 64 << 20));
  {
    const FileSizeLimit limit(4 << 20);
    CHECK_FALSE(store->claimRoom(4 << 20));
    CHECK(commitUntilFull(*store, 300'000) > 10);
    CHECK(store->isDiskFull(store->usedBytes()));
  }
  CHECK_FALSE(store->isDiskFull(store->usedBytes()));
  CHECK(store->claimCapacity(store->usedBytes()) == DiskRoom::ForAnyWrite);
  store->checkStructure();
}

TEST_CASE("a store whose free pages are too scattered to use is full until it shrinks") {
  const TempDir directory;
  const auto store = must(lmdb::openForWriting(directory.path(), 64 << 20));
  const FileSizeLimit limit(8 << 20);
  const std::uint64_t count = commitUntilFull(*store, 100'000);
  const auto eraseEveryOther = [&](std::uint64_t first) {
    for (std::uint64_t key = first; key < count; key += 2) {
      WriteTransaction& change = store->beginWrite();
      change.erase(std::to_string(key));
      change.commit();
    }
  };
  eraseEveryOther(0);
  CHECK_FALSE(store->isDiskFull(store->usedBytes()));
  CHECK(commitUntilFull(*store, 500'000) == 0);
  CHECK(store->isDiskFull(store->usedBytes()));
  eraseEveryOther(1);
  CHECK_FALSE(store->isDiskFull(store->usedBytes()));
  CHECK(commitUntilFull(*store, 500'000) > 10);
}

TEST_CASE("a tiny store claims little of the disk, and none claims past the end of its map") {
  const TempDir directory;
  const auto store = must(lmdb::openForWriting(directory.path(), 1 << 20));
  const std::uintmax_t size = std::filesystem::file_size(directory / "data.mdb");
  CHECK(store->claimCapacity(4096) == DiskRoom::ForAnyWrite);
  CHECK_FALSE(store->claimRoom(128 << 20));
  CHECK_FALSE(store->claimRoom(~std::uint64_t{0}));
  struct stat status{};
  REQUIRE(::stat((directory / "data.mdb").c_str(), &status) == 0);
  CHECK(status.st_blocks * 512 < (2 << 20));
  CHECK(std::filesystem::file_size(directory / "data.mdb") == size);
}

}  // namespace
}  // namespace perdure::test
