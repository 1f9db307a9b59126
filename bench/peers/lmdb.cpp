#include <lmdb.h>

#include <memory>

#include "peers/peers.hpp"

namespace perdure::bench {
namespace {

void checkLmdb(int code) {
  if (code != MDB_SUCCESS) throw std::runtime_error(std::string("LMDB: ") + mdb_strerror(code));
}

Sample appendBlocks(const std::string& directory, const Job& job, const std::string& event) {
  MDB_env* env = nullptr;
  checkLmdb(mdb_env_create(&env));
  const std::unique_ptr<MDB_env, void (*)(MDB_env*)> closer(env, mdb_env_close);
  checkLmdb(mdb_env_set_mapsize(env, 2 * job.events * event.size() + (std::size_t{1} << 30)));
  checkLmdb(mdb_env_open(env, directory.c_str(), 0, 0600));

  constexpr std::size_t blockSize = 8 * 4096 - 16;
  const std::size_t perBlock = std::max<std::size_t>(1, blockSize / event.size());
  std::uint64_t blocks = 0;
  std::string key;
  Sample sample = timeCommits(job, [&](std::size_t, std::size_t count) {
    MDB_txn* txn = nullptr;
    MDB_dbi table = 0;
    checkLmdb(mdb_txn_begin(env, nullptr, 0, &txn));
    checkLmdb(mdb_dbi_open(txn, nullptr, 0, &table));
    while (count > 0) {
      const std::size_t events = std::min(count, perBlock);
      key.clear();
      appendBigEndian(key, ++blocks);
      MDB_val name{key.size(), key.data()};
      MDB_val block{events * event.size(), nullptr};
      checkLmdb(mdb_put(txn, table, &name, &block, MDB_APPEND | MDB_RESERVE));
      for (std::size_t i = 0; i < events; ++i) {
        std::ranges::copy(event, static_cast<char*>(block.mv_data) + i * event.size());
      }
      count -= events;
    }
    checkLmdb(mdb_txn_commit(txn));
  });

  MDB_stat stored{};
  checkLmdb(mdb_env_stat(env, &stored));
  expect(stored.ms_entries == blocks, "LMDB to hold every block");
  return sample;
}

}  // namespace

Baseline lmdbBlocks(const Job& job, const std::string& event) {
  return {"bare LMDB",
          [=](const std::string& directory) { return appendBlocks(directory, job, event); }};
}

}  // namespace perdure::bench
