#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "perdure/journal/embedded/key_value.hpp"

namespace perdure::detail::wal {

/// Changes that lie over a transaction, in memory. A key without a value is erased.
using Layer = std::map<std::string, std::optional<std::string>, std::less<>>;

/// A transaction as `layer` changes it. What is written goes into the layer, and stays there
/// whether it is committed or not.
class LayeredView final : public WriteTransaction {
 public:
  LayeredView(std::shared_ptr<ReadTransaction> base, std::shared_ptr<Layer> layer,
              std::uint64_t loggedFrames)
      : base_(std::move(base)), layer_(std::move(layer)), loggedFrames_(loggedFrames) {}

  std::uint64_t version() const override { return base_->version(); }
  std::uint64_t loggedFrames() const override { return loggedFrames_; }
  std::optional<std::string_view> get(std::string_view key) override;
  std::optional<KeyValue> atOrAfter(std::string_view key) override;
  std::optional<KeyValue> before(std::string_view key) override;

  void put(std::string_view key, std::string_view value) override {
    layer_->insert_or_assign(std::string(key), std::string(value));
  }
  void append(std::string_view key, std::string_view value) override { put(key, value); }
  void erase(std::string_view key) override {
    layer_->insert_or_assign(std::string(key), std::nullopt);
  }
  std::uint64_t commit() override { return 0; }
  void abort() noexcept override {}

 private:
  std::shared_ptr<ReadTransaction> base_;
  std::shared_ptr<Layer> layer_;
  std::uint64_t loggedFrames_;
};

}  // namespace perdure::detail::wal
