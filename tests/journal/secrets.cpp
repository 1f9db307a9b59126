#include "journal/secrets.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "perdure/journal/detail/operations.hpp"

namespace perdure::test {
namespace {

constexpr std::string_view secretMark = "SECRET";
constexpr std::size_t keepers = 6;
constexpr std::size_t indexKeysEach = 40;

/// Of a kind that no model knows.
std::string keeperKey(std::size_t number) {
  return ActorKey::make("keeper", std::to_string(number));
}

template <class Fill>
void writeAs(Rig& rig, const std::string& key, const Fill& fill) {
  const Head head = must(rig.run(rig->head(key)));
  const auto batch = std::make_shared<WriteBatch>();
  fill(*batch, batch->begin(ActorKey(key), head.epoch, head.last));
  must(rig.append(batch));
}

/// The keys of all keepers alternate, and are long enough to fill many pages.
void indexKeeper(WriteBatch& batch, std::size_t keeper, const std::string& text) {
  std::vector<std::string> keys;
  for (std::size_t index = 0; index < indexKeysEach; ++index) {
    keys.push_back(fmt::format("{:02}{}{}", index, keeper, text));
  }
  std::string operation;
  addOperation(operation, IndexUpdate{"index", {keys.begin(), keys.end()}, text});
  batch.addOperations(operation);
}

}  // namespace

std::string secretText(std::size_t size) {
  std::string text;
  while (text.size() < size) text += secretMark;
  return text.substr(0, size);
}

bool holdsSecret(std::string_view bytes) { return bytes.find(secretMark) != std::string::npos; }

bool anyFileHoldsSecret(const std::string& directory) {
  return std::ranges::any_of(std::filesystem::directory_iterator(directory), [](const auto& file) {
    // Closing the table of readers would release this process's locks on it.
    return file.path().filename() != "lock.mdb" && holdsSecret(readFile(file.path()));
  });
}

void storeAndDeleteSecrets(Rig& rig, Model& model, Random& random) {
  const std::uint64_t epoch = rig.head("a").epoch;
  const auto anySecret = [&] {
    return secretText(12 + random.below(std::uint64_t{40} << 2 * random.below(6)));
  };
  const auto snapshot = [&](const std::string& key, std::uint64_t number, std::string payload) {
    must(rig.run(rig->saveSnapshot(key, epoch, {number, &textType(), std::move(payload)})));
  };
  for (std::size_t keeper = 0; keeper < keepers; ++keeper) {
    const std::string key = keeperKey(keeper);
    writeAs(rig, key, [&](WriteBatch& batch, AtomicWrite& write) {
      write.tagged = true;
      addRecord(batch, Stream::Events, {anySecret(), {"kept"}});
      addRecord(batch, Stream::Ledger, {anySecret()});
      indexKeeper(batch, keeper, keeper % 2 == 0 ? secretText(60) : std::string(60, 'k'));
    });
    // A little that is deleted shares a run with much that stays.
    writeAs(rig, key, [&](WriteBatch& batch, AtomicWrite& write) {
      write.tagged = true;
      for (const Stream stream : {Stream::Events, Stream::Ledger}) {
        addRecord(batch, stream, {secretText(12)});
      }
      addRecord(batch, Stream::Events, {std::string(900, 'k'), {"kept"}});
      addRecord(batch, Stream::Ledger, {std::string(900, 'k')});
    });
    snapshot(key, 1, anySecret());
    snapshot(key, 3, secretText(keeper % 2 == 0 ? 50 : 70'000));
    runWorkload(rig, model, random, 3);
  }
  for (std::size_t keeper = 0; keeper < keepers; ++keeper) {
    const std::string key = keeperKey(keeper);
    writeAs(rig, key, [&](WriteBatch& batch, AtomicWrite& write) {
      write.trimLedger = 2;
      addRecord(batch, Stream::Ledger, {"kept"});
      std::string purge;
      addOperation(purge, Purge{3});
      if (keeper % 2 == 0) batch.addOperations(purge);
    });
    if (keeper % 2 == 0) continue;
    snapshot(key, 3, "kept");
    must(rig.run(rig->deleteEvents(key, epoch, 2)));
  }
}

void requireTheRestIsKept(Rig& rig, const Model& model, Random& random) {
  REQUIRE(firstDifference(askEverything(rig, random), model.answers()) == "");
  REQUIRE(must(rig->verify({})).problems.empty());
  REQUIRE(must(rig.run(rig->readIndex({"index"}, 1000))).size() == keepers / 2 * indexKeysEach);
  REQUIRE(must(rig.run(rig->readTag("kept", 0, 1000, true))).size() == keepers / 2);
  // The first keeper is purged, which a reader passes over, and the second has deleted an event.
  REQUIRE(failsWith(rig.run(rig->readTag("kept", 2, 1, false)), ErrorCode::NotFound));
  for (std::size_t keeper = 1; keeper < keepers; keeper += 2) {
    REQUIRE(must(rig.run(rig->loadSnapshot(keeperKey(keeper), 3))).payload == "kept");
    REQUIRE(must(rig.run(rig->read(keeperKey(keeper), Stream::Events, 3, 3, 1))).count == 1);
    REQUIRE(must(rig.run(rig->read(keeperKey(keeper), Stream::Ledger, 3, 4, 9999))).count != 0);
  }
}

}  // namespace perdure::test
