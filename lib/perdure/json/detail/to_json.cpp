#include "perdure/json/detail/to_json.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <vector>

#include "perdure/core/detail/inspect.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"
#include "perdure/json/detail/forms.hpp"
#include "perdure/json/json.hpp"

namespace perdure::detail {
namespace {

class JsonBuilder : public ValueVisitor {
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

 protected:
  Json& place() {
    if (open_.empty()) return root_;
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back();
    // Not `parent[key_]`, which would search all the keys before it.
    return parent.get_ref<Json::object_t&>().emplace_back(key_, nullptr).second;
  }
  void setKey(std::string_view name) { key_ = name; }

 private:
  Json root_;
  std::vector<Json*> open_;
  std::string key_;
};

Json anyValueToJson(std::string_view description, std::string_view bytes, int depth);

/// Adds what `toJson` does for other programs: times as text, maps of strings as objects, and an
/// AnyValue as its value.
class PublicJsonBuilder final : public JsonBuilder {
 public:
  /// `depth` is how many AnyValues enclose this value.
  PublicJsonBuilder(TypeNodes types, int depth) : types_(types), depth_(depth) {}

  void type(const TypeNode& next) override {
    if (isCalendarTime(types_, next)) timeUnit_ = &types_[next.parts[0]];
    type_ = &next;
  }
  void signedNumber(std::int64_t value) override {
    if (!placeTime(value)) JsonBuilder::signedNumber(value);
  }
  void unsignedNumber(std::uint64_t value) override {
    if (!placeTime(value)) JsonBuilder::unsignedNumber(value);
  }
  void real(double value) override {
    if (type_->size == 32) {  // so that 0.1F is not written as 0.10000000149011612
      const std::string shortest = fmt::to_string(static_cast<float>(value));
      std::from_chars(shortest.data(), shortest.data() + shortest.size(), value);
    }
    JsonBuilder::real(value);
  }
  void beginObject() override {
    if (type_->kind != TypeKind::Record || type_->name != "perdure.anyValue") {
      return JsonBuilder::beginObject();
    }
    anyValue_.emplace();
  }
  void key(std::string_view name) override {
    if (!anyValue_) JsonBuilder::key(name);
  }
  void endObject() override {
    if (!anyValue_) return JsonBuilder::endObject();
    std::vector<std::string> fields = *std::exchange(anyValue_, std::nullopt);
    fields.resize(2);
    place() = anyValueToJson(fields[0], fields[1], depth_ + 1);
  }
  void string(std::string_view value) override {
    if (anyValue_) return void(anyValue_->emplace_back(value));
    if (!std::exchange(keyIsNext_, false)) return JsonBuilder::string(value);
    if (!isUtf8(value)) malformed("a key of a map is not UTF-8");
    setKey(value);
  }
  void beginList() override {
    if (!lists_.empty() && lists_.back() == List::Map) {
      lists_.push_back(List::Entry);
      keyIsNext_ = true;
    } else if (isMapOfStrings(types_, *type_)) {
      lists_.push_back(List::Map);
      beginObject();
    } else {
      lists_.push_back(List::Plain);
      JsonBuilder::beginList();
    }
  }
  void endList() override {
    if (lists_.back() != List::Entry) JsonBuilder::endList();
    lists_.pop_back();
  }

 private:
  enum class List { Plain, Map, Entry };

  bool placeTime(WideInteger count) {
    const TypeNode* unit = std::exchange(timeUnit_, nullptr);
    if (unit == nullptr) return false;
    std::optional<std::string> text = formatRfc3339(count, *unit);
    if (text) place() = std::move(*text);
    return text.has_value();
  }

  TypeNodes types_;
  int depth_;
  /// The fields so far of the AnyValue that is being visited.
  std::optional<std::vector<std::string>> anyValue_;
  const TypeNode* type_ = nullptr;
  const TypeNode* timeUnit_ = nullptr;
  std::vector<List> lists_;
  bool keyIsNext_ = false;
};

Result<Json> publicJsonOf(const Schema& type, std::string_view bytes, int depth) {
  constexpr int deepest = 8;
  if (depth > deepest) return fail(ErrorCode::TooLarge, "it lies within too many other values");
  PublicJsonBuilder builder(type.types(), depth);
  PERDURE_DO(inspect(type, bytes, builder));
  return Result<Json>(tl::in_place, builder.take());
}

/// One value that has no JSON must not cost the list that it is in.
Json anyValueToJson(std::string_view description, std::string_view bytes, int depth) {
  if (description.empty()) return nullptr;
  const Result<const Schema*> type = Schema::intern(description);
  const std::string name = type ? printable((*type)->name()) : std::string();
  Result<Json> value = type ? publicJsonOf(**type, bytes, depth) : fail(type.error());
  // As for a map with a key that is not UTF-8.
  if (!value && type) value = valueToJson(**type, bytes);
  if (value) return {{"type", name}, {"value", std::move(*value)}};
  return {{"type", "perdure.omitted"},
          {"value",
           {{"type", name}, {"bytes", bytes.size()}, {"why", printable(value.error().message)}}}};
}

}  // namespace

Json bytesToJson(std::string_view bytes) { return {{"hex", toHex(bytes)}}; }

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

Result<std::string> encodedToJson(const Schema& type, std::string_view bytes) {
  PERDURE_GET(const Json json, publicJsonOf(type, bytes, 0));
  return json.dump();
}

std::string quoteJson(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace perdure::detail
