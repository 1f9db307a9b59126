#include "cli/journal/viewer.hpp"

#include <fmt/format.h>

#include "cli/journal/stores.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/text.hpp"

namespace perdure::cli {

using namespace detail;

std::string Viewer::keyPrefix() const {
  if (!arguments_.kind && !arguments_.name) return {};
  return ActorKey::make(arguments_.kind.value_or(""), arguments_.name.value_or(""));
}

bool Viewer::selects(ActorKey key) const {
  return !arguments_.name || key.name() == *arguments_.name;
}

Result<void> Viewer::scan(ArchiveSource& source) {
  if (arguments_.kind.value_or("").size() > maxKindSize ||
      arguments_.name.value_or("").size() > maxNameSize) {
    return fail(ErrorCode::Invalid, fmt::format("a kind has at most {} bytes, and a name {}",
                                                maxKindSize, maxNameSize));
  }
  const auto parts = [this](ActorKey key, const Head& head) {
    return selects(key) ? wanted(key, head) : Selection::Parts{head.last, false};
  };
  return source.scan({keyPrefix(), parts, wantsTags(), false, wantsBookmarks(), false}, *this);
}

Result<void> Viewer::run() {
  PERDURE_GET(const auto source, openSource(arguments_.address));
  PERDURE_DO(scan(*source));
  if (arguments_.name && key_.empty()) {
    return fail(ErrorCode::NotFound,
                fmt::format("the journal has no actor {}{}", toString(ActorKey(keyPrefix())),
                            arguments_.kind ? "" : "; for an entity, give --kind too"));
  }
  if (undecoded_ == 0) return {};
  return fail(
      ErrorCode::Corrupt,
      fmt::format("{} of the values could not be decoded; their lines say why", undecoded_));
}

Result<void> Viewer::type(const Schema& type) {
  types_[type.fingerprint()] = &type;
  return {};
}

Result<void> Viewer::actor(ActorKey key, const Head& head) {
  PERDURE_DO(endActor());
  if (!selects(key)) return {};
  key_ = key.bytes();
  return beginActor(head);
}

std::string Viewer::typeName(std::uint64_t fingerprint) const {
  const auto type = types_.find(fingerprint);
  return type != types_.end() ? printable(type->second->name())
                              : fmt::format("{:016x}", fingerprint);
}

void Viewer::addValue(Json& line, const char* field, std::uint64_t fingerprint,
                      std::string_view bytes) {
  line["type"] = typeName(fingerprint);
  std::string problem = "its type has no description";
  if (const auto type = types_.find(fingerprint); type != types_.end()) {
    Result<Json> value = valueToJson(*type->second, bytes);
    if (value) {
      line[field] = std::move(*value);
      return;
    }
    problem = value.error().message;
  }
  ++undecoded_;
  line["error"] = printable(problem);
  line["bytes"] = bytesToJson(bytes);
}

}  // namespace perdure::cli
