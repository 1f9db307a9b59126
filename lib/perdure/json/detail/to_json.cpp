#include "perdure/json/detail/to_json.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <span>
#include <vector>

#include "perdure/core/detail/inspect.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"

namespace perdure::detail {
namespace {

class JsonBuilder final : public ValueVisitor {
 public:
  void null() override { place() = nullptr; }
  void boolean(bool value) override { place() = value; }
  void signedNumber(std::int64_t value) override { place() = value; }
  void unsignedNumber(std::uint64_t value) override { place() = value; }
  /// JSON has no number for nan, inf and -inf.
  void real(double value) override {
    place() = std::isfinite(value) ? Json(value) : Json(fmt::to_string(value));
  }
  void string(std::string_view value) override { place() = textToJson(value); }
  void bytes(std::string_view value) override { place() = bytesToJson(value); }
  void beginList() override { open_.push_back(&(place() = Json::array())); }
  void endList() override { open_.pop_back(); }
  void beginObject() override { open_.push_back(&(place() = Json::object())); }
  void key(std::string_view name) override { key_ = printable(name); }
  void endObject() override { open_.pop_back(); }

  Json take() { return std::move(root_); }

 private:
  Json& place() {
    if (open_.empty()) return root_;
    Json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back() : parent[key_];
  }

  Json root_;
  std::vector<Json*> open_;
  std::string key_;
};

}  // namespace

Json bytesToJson(std::string_view bytes) {
  const std::span octets(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return {{"hex", fmt::format("{:02x}", fmt::join(octets, ""))}};
}

Json textToJson(std::string_view text) { return isUtf8(text) ? Json(text) : bytesToJson(text); }

Json timeToJson(Timestamp time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z", fmt::gmtime(seconds.time_since_epoch().count()),
                     (time - seconds).count());
}

Json actorToJson(ActorKey key) {
  Json actor = Json::object();
  actor["kind"] = textToJson(key.kind());
  actor["name"] = textToJson(key.name());
  return actor;
}

Result<Json> valueToJson(const Schema& type, std::string_view bytes) {
  JsonBuilder builder;
  PERDURE_DO(inspect(type, bytes, builder));
  return Result<Json>(tl::in_place, builder.take());
}

}  // namespace perdure::detail
