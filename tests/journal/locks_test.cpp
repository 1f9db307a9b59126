// Who may open a journal beside whom: readers that cannot write, containers and children.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "journal/child.hpp"
#include "journal/rig.hpp"
#include "perdure/journal/embedded/lmdb/store.hpp"
#include "support/temp_dir.hpp"

namespace perdure::test {
namespace {

/// Nobody may write to a directory or its files while this lives.
class WriteProtection {
 public:
  explicit WriteProtection(std::string directory) : directory_(std::move(directory)) {
    change(std::filesystem::perm_options::remove);
  }
  WriteProtection(const WriteProtection&) = delete;
  WriteProtection& operator=(const WriteProtection&) = delete;
  ~WriteProtection() { change(std::filesystem::perm_options::add); }

 private:
  void change(std::filesystem::perm_options how) const {
    std::filesystem::permissions(directory_, std::filesystem::perms::owner_write, how);
    for (const auto& file : std::filesystem::directory_iterator(directory_)) {
      std::filesystem::permissions(file, std::filesystem::perms::owner_write, how);
    }
  }

  std::string directory_;
};

/// A reader in another process, which the `condition` keeps from writing to the directory.
struct RestrictedReader {
  RestrictedReader(const std::string& directory, const std::string& condition) {
    const WriteProtection protection(directory);
    process.emplace(childCommand("reader", directory, condition));
    greeting = process->readLine().value();
  }

  std::optional<Process> process;
  std::string greeting;
};

TEST_CASE("a reader that cannot write reads a journal at rest, and is refused beside a writer") {
  const std::string condition = GENERATE("unprivileged", "read-only-mount");
  CAPTURE(condition);
  const TempDir directory;
  Rig rig(1);
  must(rig.open(directory / "db"));
  must(rig.write("a", {{"x"}}));
  must(rig->backup(directory / "saved"));

  const RestrictedReader ofBackup(directory / "saved", condition);
  if (skips(ofBackup.greeting)) return;
  CHECK(ofBackup.greeting == "open");
  CHECK_FALSE(std::filesystem::exists(directory / "saved/lock.mdb"));

  if (GENERATE(false, true)) std::filesystem::remove(directory / "db/writer.lock");
  CHECK_THAT(RestrictedReader(directory / "db", condition).greeting,
             Catch::Matchers::StartsWith(toString(Error(
                 ErrorCode::Unavailable, "journal " + directory / "db: it is open for writing"))));
  rig.close();

  RestrictedReader one(directory / "db", condition);
  RestrictedReader other(directory / "db", condition);
  CHECK((one.greeting == "open" && other.greeting == "open"));
  one.process->wait();
  CHECK(failsWith(rig.open(directory / "db"), ErrorCode::Unavailable, "is being read"));
  other.process->wait();
  must(rig.open(directory / "db"));
}

TEST_CASE("a writer of format version 1 keeps out writers, and readers that cannot write") {
  const TempDir directory;
  must(lmdb::openForWriting(directory.path(), 1 << 20));
  const lmdb::File lock(directory / "writer.lock", O_RDWR);
  REQUIRE(::flock(lock.descriptor(), LOCK_EX) == 0);
  CHECK(failsWith(lmdb::openForWriting(directory.path(), 1 << 20), ErrorCode::Unavailable));
  const std::string greeting = RestrictedReader(directory.path(), "unprivileged").greeting;
  CHECK(greeting.find("open for writing") != std::string::npos);
}

TEST_CASE("removing the writer's lock file lets no second writer in") {
  const TempDir directory;
  Process writer(childCommand("writer", directory.path()));
  REQUIRE(writer.readLine() == "open");
  std::filesystem::remove(directory / "writer.lock");
  CHECK(failsWith(lmdb::openForWriting(directory.path(), 1 << 20), ErrorCode::Unavailable,
                  "already open"));
}

TEST_CASE("processes that have pid 1 in different containers use one journal together") {
  const TempDir directory;
  Process writer(childCommand("writer", directory.path(), "pid-1"));
  const std::string greeting = writer.readLine().value();
  if (skips(greeting)) return;
  REQUIRE(greeting == "open");
  Process reader(childCommand("reader", directory.path(), "pid-1"));
  CHECK(reader.readLine() == "open");
  reader.wait();
  writer.wait();
}

TEST_CASE("a reader does not need its pid in LMDB's table") {
  const TempDir directory;
  must(lmdb::openForWriting(directory.path(), 1 << 20));
  // What a process with the same pid holds, if it uses LMDB as it comes.
  const lmdb::File table(directory / "lock.mdb", O_RDWR);
  struct flock byte{};
  byte.l_type = F_WRLCK;
  byte.l_start = ::getpid();
  byte.l_len = 1;
  REQUIRE(::fcntl(table.descriptor(), F_OFD_SETLK, &byte) == 0);
  CHECK(lmdb::openForReading(directory.path()).has_value());
}

TEST_CASE("the writer's lock ends with its journal, though a child has its descriptors") {
  const TempDir directory;
  Process writer(childCommand("writer", directory.path(), "reopens-beside-clone"));
  const std::string greeting = writer.readLine().value();
  if (!skips(greeting)) CHECK(greeting == "open");
}

TEST_CASE("the writer's lock lasts through a fork, and ends when the writer is killed") {
  const TempDir directory;
  Process writer(childCommand("writer", directory.path(), "forks"));
  REQUIRE(writer.readLine() == "open");
  const pid_t child = std::stoi(writer.readLine().value());
  CHECK(failsWith(lmdb::openForWriting(directory.path(), 1 << 20), ErrorCode::Unavailable));
  writer.signal(SIGKILL);
  writer.wait();
  CHECK(lmdb::openForWriting(directory.path(), 1 << 20).has_value());
  CHECK(::kill(child, SIGKILL) == 0);
}

}  // namespace
}  // namespace perdure::test
