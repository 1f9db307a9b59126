// One view of a damaged store, in which single flipped bits of keys and small entries are right.
//
// A bit is found by trying each until the checksum matches. That makes a checksum weaker by the
// number of tries, so records and snapshots are never mended.
//
// A damaged key also misleads the search for its neighbours. So the entries are read once in the
// order in which they lie, and those around any damage are then looked up in memory.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "perdure/journal/embedded/blocks/block.hpp"

namespace perdure::detail::blocks {

/// For reading, from one thread.
class MendedStore final : public KeyValueStore {
 public:
  /// Reads all of `store`. Throws Corrupt if it cannot tell what a damaged entry was about.
  explicit MendedStore(std::shared_ptr<KeyValueStore> store);

  /// How many entries were put right.
  std::uint64_t mendedCount() const { return mended_.size(); }
  /// The keys of the entries that are hidden, being past mending and of a table that can do without
  /// them. Other such entries are shown as they are.
  const std::vector<std::string>& hiddenKeys() const { return hidden_; }

  const std::string& name() const override { return store_->name(); }
  FileIdentity identity() const override { return store_->identity(); }
  std::unique_ptr<ReadTransaction> beginRead() override;
  WriteTransaction& beginWrite() override;
  std::uint64_t usedBytes() override { return store_->usedBytes(); }
  std::unique_ptr<LogFile> openLog(unsigned index, LogFile::Mode mode) override {
    return store_->openLog(index, mode);
  }

 private:
  class View;
  struct Entry {
    std::string key;
    std::string value;
  };

  bool isSound(const KeyValue& entry);
  /// Adds what can be made of a damaged entry to `nearDamage_`. False if its key is past mending.
  bool mend(const KeyValue& damaged);
  bool mendValue(Entry& entry);
  bool isNearDamage(std::string_view key) const;

  std::shared_ptr<KeyValueStore> store_;
  std::unique_ptr<ReadTransaction> view_;
  BlockDirectory directory_;
  std::vector<std::unique_ptr<Entry>> mended_;
  std::vector<std::string> hidden_;
  /// All entries of the windows.
  std::map<std::string, std::string_view, std::less<>> nearDamage_;
  /// The first and the last key of each. One that reaches an end of the store has no bound there.
  std::map<std::string, std::string, std::less<>> windows_;
};

}  // namespace perdure::detail::blocks
