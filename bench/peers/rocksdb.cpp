#include "peers/peers.hpp"

#ifdef PERDURE_BENCH_ROCKSDB
#include <rocksdb/db.h>

#include <memory>
#include <thread>
#endif

namespace perdure::bench {

Baseline rocksDb([[maybe_unused]] const Job& job, [[maybe_unused]] const std::string& event) {
  Baseline baseline{.name = "RocksDB", .package = "librocksdb-dev"};
#ifdef PERDURE_BENCH_ROCKSDB
  baseline.measure = [=](const std::string& directory) {
    const auto check = [](const rocksdb::Status& status) {
      if (!status.ok()) throw std::runtime_error("RocksDB: " + status.ToString());
    };
    // The tuning that RocksDB's own example recommends. Random bytes do not compress.
    rocksdb::Options options;
    options.create_if_missing = true;
    options.IncreaseParallelism(
        static_cast<int>(std::max(2U, std::thread::hardware_concurrency())));
    options.OptimizeLevelStyleCompaction();
    options.compression_per_level.clear();
    options.compression = rocksdb::kNoCompression;
    rocksdb::DB* opened = nullptr;
    check(rocksdb::DB::Open(options, directory, &opened));
    const std::unique_ptr<rocksdb::DB> db(opened);

    rocksdb::WriteOptions synced;
    synced.sync = true;
    rocksdb::WriteBatch batch;
    std::string key;
    Sample sample = timeCommits(job, [&](std::size_t first, std::size_t count) {
      batch.Clear();
      for (std::uint64_t actor = 0; actor < count; ++actor) {
        key.clear();
        appendBigEndian(key, actor);
        appendBigEndian<std::uint64_t>(key, first / job.width + 1);
        check(batch.Put(key, event));
      }
      check(db->Write(synced, &batch));
    });
    expect(db->GetLatestSequenceNumber() == job.events, "RocksDB to hold every event");
    return sample;
  };
#endif
  return baseline;
}

}  // namespace perdure::bench
