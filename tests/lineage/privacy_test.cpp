// Who can read a store, and where a password can end up.
#include <sys/stat.h>

#include "lineage/stores.hpp"
#include "perdure/perdure.hpp"

namespace perdure::test {
namespace {

/// Under the usual umask, whatever that of the tests is.
struct UsualUmask : Stores {
  UsualUmask() = default;
  UsualUmask(const UsualUmask&) = delete;
  UsualUmask& operator=(const UsualUmask&) = delete;
  ~UsualUmask() { ::umask(before); }

  mode_t before = ::umask(022);
};

void makeAllThatCanBeMade(Stores& stores, JournalAccess access) {
  must(System::start({.journal = stores.directory / "parent/db", .journalAccess = access}));
  stores.shell(R"(
      perdure journal backup parent/db backups/saved $1
      perdure journal verify backups/saved
      perdure journal export parent/db file $1
      perdure journal import imported file $1)",
               {access == JournalAccess::Shared ? "--shared" : ""});
#ifdef PERDURE_POSTGRES_BIN
  stores.shell(R"(perdure journal backup "$2" of-postgres $1)",
               {access == JournalAccess::Shared ? "--shared" : "",
                stores.copyOf(stores.directory / "parent/db", StoreKind::Postgres)});
#endif
}

TEST_CASE_METHOD(UsualUmask, "stores, backups, exports and their directories are their owner's") {
  makeAllThatCanBeMade(*this, JournalAccess::Private);
  CHECK(shell("find . -mindepth 1 -perm /077").empty());
}

TEST_CASE_METHOD(UsualUmask, "the umask decides for what is to be shared") {
  makeAllThatCanBeMade(*this, JournalAccess::Shared);
  CHECK(shell("find . -mindepth 1 ! -perm 644 ! -perm 755").empty());
}

TEST_CASE_METHOD(UsualUmask, "a writer closes an existing store to others, unless it is shared") {
  const std::string modes = "stat -c %a db db/data.mdb db/lock.mdb db/writer.lock db/notes";
  options.access = JournalAccess::Shared;
  openBlocking(directory / "db").write({ada, events(1, 1)});
  shell("touch db/notes; perdure journal verify db");
  openBlocking(directory / "db").close();
  CHECK(shell(modes) == "755\n644\n644\n644\n644\n");

  options.access = JournalAccess::Private;
  openBlocking(directory / "db").close();
  CHECK(shell(modes) == "755\n600\n600\n600\n644\n");
  CHECK(mentions(log(), "now private"));
}

const Strings misspeltAddresses{
    "host=127.0.0.1 port=1 dbname=bank password=hunter2",
    "host=/nowhere password = 'hunter2'",
    " dbname = hunter2",
    "service=hunter2",
    "hots=127.0.0.1 user=hunter2",
    "Server=127.0.0.1;Port=1;Pwd=hunter2",
    "PGPASSWORD=hunter2",
    "postgresql:/bank:hunter2@127.0.0.1:1/bank",
    "postgresql//bank:hunter2@127.0.0.1:1/bank",
    "postgresql:hunter2",
    "postgres//127.0.0.1/hunter2",
    "POSTGRESQL://bank:hunter2@127.0.0.1:1/bank",
    " postgresql://bank:hunter2@127.0.0.1:1/bank",
    "pg:/127.0.0.1/hunter2",
    "jdbc:postgresql:hunter2",
    "//bank:hunter2@127.0.0.1:1/bank",
    "bank:hunter2@127.0.0.1:1/bank",
    "127.0.0.1:5432/hunter2",
    "postgresql://127.0.0.1:hunter2/bank",
    "postgresql://127.0.0.1:1/bank password=hunter2",
    "postgresql://127.0.0.1:1/bank&password=hunter2",
};

TEST_CASE_METHOD(Stores, "a connection string is never a directory, and is not quoted") {
  const fs::path before = fs::current_path();
  fs::current_path(directory.path());
  for (const std::string& address : misspeltAddresses) {
    CAPTURE(address);
    const auto started = System::start({.journal = address});
    CHECK(failsWith(started, ErrorCode::Invalid, "address"));
    CHECK((started || !mentions(started.error().message, "hunter2")));
  }
  fs::current_path(before);
  CHECK(fs::is_empty(directory.path()));
}

TEST_CASE("ordinary paths are not taken for connection strings") {
  for (const char* path :
       {"db", "postgres", "postgresql/data", "postgres-backup", "backup-2026-01-01T12:00:00",
        "data/host=a/db", "env=prod", "my-host=a", "ada@example.org", "my data", "./host=a",
        "/mnt/a:b/ada@example.org", "../postgres:old", "passwords"}) {
    CAPTURE(path);
    CHECK(!detail::resemblesConnectionString(path));
  }
}

TEST_CASE_METHOD(Stores, "no command makes a file of a connection string or prints its password") {
  openBlocking(directory / "db").write({ada, events(1, 1)});
  shell("perdure journal export db file");
  const std::string files = shell("find . | sort");
  const std::string address = GENERATE(
      "host=127.0.0.1 port=1 password=hunter2", "postgresql:/bank:hunter2@127.0.0.1:1/bank",
      "postgresql://bank:hunter2@127.0.0.1:1/bank", "password = hunter2", "password=hunter");
  for (const char* line : {R"(journal list "$1")",
                           R"(journal dump "$1")",
                           R"(journal stats "$1")",
                           R"(journal pending "$1")",
                           R"(journal verify "$1")",
                           R"(journal branch "$1")",
                           R"(journal backup "$1" saved)",
                           R"(journal backup db "$1")",
                           R"(journal export "$1" other)",
                           R"(journal export db "$1")",
                           R"(journal import "$1" file)",
                           R"(journal import new "$1")",
                           R"(journal list db "$1")",
                           R"(journal list db $1)",
                           R"(journal list db --name "$1")",
                           R"(journal dump db --from "$1")",
                           R"(journal import new file --max-size="$1")",
                           R"(journal list --journal="$1")",
                           R"(journal "$1")",
                           R"(queue serve --listen 127.0.0.1:0 --journal "$1")",
                           R"(queue serve --journal db --listen "$1")",
                           R"(queue serve "$1")",
                           R"(queue stats --broker "$1")"}) {
    const Process::Outcome outcome = tryShell(std::string("perdure ") + line, {address});
    CAPTURE(address, line, outcome.errors);
    CHECK(outcome.status != 0);
    CHECK(!mentions(outcome.output + outcome.errors, "hunter"));
  }
  CHECK(shell("find . | sort | sed 's/epoch.*/epoch.1/'") == files);
}

}  // namespace
}  // namespace perdure::test
