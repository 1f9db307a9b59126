#include "peers/peers.hpp"

#ifdef PERDURE_BENCH_ROCKSDB
#include <rocksdb/db.h>
#include <rocksdb/slice_transform.h>

#include <memory>
#include <thread>
#endif

namespace perdure::bench {

#ifdef PERDURE_BENCH_ROCKSDB
namespace {

void checkRocksDb(const rocksdb::Status& status) {
  if (!status.ok()) throw std::runtime_error("RocksDB: " + status.ToString());
}

/// A key is the actor and the event's number, eight bytes each.
constexpr std::size_t actorBytes = sizeof(std::uint64_t);

std::unique_ptr<rocksdb::DB> openRocksDb(const std::string& directory) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.IncreaseParallelism(static_cast<int>(std::max(2U, std::thread::hardware_concurrency())));
  options.OptimizeLevelStyleCompaction();
  // Random bytes do not compress.
  options.compression_per_level.clear();
  options.compression = rocksdb::kNoCompression;
  // An actor's next key goes just after its last, so the memtable need not search for the place.
  // That needs a single writer.
  options.memtable_insert_with_hint_prefix_extractor.reset(
      rocksdb::NewFixedPrefixTransform(actorBytes));
  options.allow_concurrent_memtable_write = false;
  rocksdb::DB* opened = nullptr;
  checkRocksDb(rocksdb::DB::Open(options, directory, &opened));
  return std::unique_ptr<rocksdb::DB>(opened);
}

/// `eventFor` gives the event with a number.
template <class F>
Sample writeAll(rocksdb::DB& db, const Job& job, F eventFor) {
  rocksdb::WriteOptions synced;
  synced.sync = true;
  rocksdb::WriteBatch batch;
  std::string key;
  Sample sample = timeCommits(job, [&](std::size_t first, std::size_t count) {
    const std::uint64_t number = first / job.width + 1;
    const std::string event = eventFor(number);
    batch.Clear();
    for (std::uint64_t actor = 0; actor < count; ++actor) {
      key.clear();
      appendBigEndian(key, actor);
      appendBigEndian(key, number);
      checkRocksDb(batch.Put(key, event));
    }
    checkRocksDb(db.Write(synced, &batch));
  });
  expect(db.GetLatestSequenceNumber() == job.events, "RocksDB to hold every event");
  return sample;
}

}  // namespace
#endif

Baseline rocksDb([[maybe_unused]] const Job& job, [[maybe_unused]] const std::string& event) {
  Baseline baseline{.name = "RocksDB", .package = "librocksdb-dev"};
#ifdef PERDURE_BENCH_ROCKSDB
  baseline.measure = [=](const std::string& directory) {
    return writeAll(*openRocksDb(directory), job, [&](std::uint64_t) { return event; });
  };
#endif
  return baseline;
}

Baseline rocksDbIterator([[maybe_unused]] const Bench& bench, [[maybe_unused]] const Job& job,
                         [[maybe_unused]] const Replayed& replayed) {
  Baseline baseline{.name = "a RocksDB iterator", .package = "librocksdb-dev"};
#ifdef PERDURE_BENCH_ROCKSDB
  const std::string store = bench.directory() + "/rocksdb";
  bench.runOnce([&](const std::string&) {
    const auto db = openRocksDb(store);
    Sample sample = writeAll(*db, job, replayed.event);
    checkRocksDb(db->CompactRange({}, nullptr, nullptr));
    return sample;
  });
  baseline.measure = [=](const std::string&) {
    const auto db = openRocksDb(store);
    rocksdb::ReadOptions scanning;
    scanning.fill_cache = false;
    const auto start = Clock::now();
    const std::unique_ptr<rocksdb::Iterator> each(db->NewIterator(scanning));
    std::size_t applied = 0;
    for (each->SeekToFirst(); each->Valid(); each->Next()) {
      std::size_t actor = 0;
      for (std::size_t i = 0; i < actorBytes; ++i) {
        actor = actor << 8 | static_cast<unsigned char>(each->key()[i]);
      }
      applied += replayed.apply(actor, each->value().ToStringView()) ? 1 : 0;
    }
    const double rate = ratePerSecond(job.events, start);
    checkRocksDb(each->status());
    expect(applied == job.events, "every event to be applied in order");
    return Sample{.value = rate};
  };
#endif
  return baseline;
}

}  // namespace perdure::bench
