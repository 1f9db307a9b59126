#include "perdure/journal/embedded/blocks/manifest.hpp"

#include <fmt/format.h>

#include "perdure/core/detail/text.hpp"

namespace perdure::detail::blocks {

bool isBlank(ReadTransaction& view) { return !view.atOrAfter({"\0", 1}); }

void putFormat(Editor& editor, const Lineage& lineage, const std::optional<FileIdentity>& home) {
  std::string body(formatMagic);
  addNumber(body, formatVersion);
  addNumber(body, 0);  // the count of features
  addText(body, lineage.storeId);
  addNumber(body, lineage.branches.size());
  for (const auto& [generation, time] : lineage.branches) {
    addFixed(body, generation.nonce);
    addNumber(body, toNumber(time));
  }
  if (home) {
    addFixed(body, home->inode);
    addFixed(body, home->birth);
  }
  editor.put(Key(Table::Format), body);
}

StoreFormat readFormat(ReadTransaction& view) {
  const Key key(Table::Format);
  const auto value = view.get(key);
  if (!value || value->find(formatMagic) == std::string_view::npos) {
    throw StoreFailure(ErrorCode::Invalid,
                       "it is not a Perdure journal: choose another directory, or a new one");
  }
  FieldReader fields(bodyOf({key, *value}));
  fields.take(formatMagic.size());
  StoreFormat format;
  format.version = fields.number();
  if (format.version < oldestFormatVersion || format.version > formatVersion) {
    throw StoreFailure(
        ErrorCode::Invalid,
        fmt::format("it has format version {}, and this program reads up to version {}: "
                    "use a newer Perdure",
                    format.version, formatVersion));
  }
  if (fields.number() != 0) {
    throw StoreFailure(ErrorCode::Invalid,
                       fmt::format("it uses the unknown feature \"{}\": use a newer Perdure",
                                   printable(fields.text(), 100)));
  }
  format.lineage.storeId = fields.text();
  if (format.version == oldestFormatVersion) return format;
  for (std::uint64_t number = 1, count = fields.number(); number <= count; ++number) {
    format.lineage.branches.push_back(
        {{number, fields.fixed<std::uint64_t>()}, toTime(fields.number())});
  }
  if (!fields.atEnd())
    format.home = FileIdentity{fields.fixed<std::uint64_t>(), fields.fixed<std::uint64_t>()};
  return format;
}

void putState(Editor& editor, const StoreState& state) {
  std::string body;
  for (const auto field : {state.epoch, state.rescanFrom, state.deadBytes, state.keptBytes}) {
    addNumber(body, field);
  }
  editor.put(Key(Table::State), body);
}

StoreState readState(ReadTransaction& view) {
  const auto body = find(view, Key(Table::State));
  if (!body) corrupt("the record of its last checkpoint is missing");
  FieldReader fields(*body);
  return {fields.number(), fields.number(), fields.number(), fields.number()};
}

void putType(Editor& editor, const Schema& type) {
  editor.put(Key(Table::Types).addNumber(type.fingerprint()), type.description());
}

const Schema& typeIn(const KeyValue& entry) {
  const auto type = Schema::intern(bodyOf(entry));
  if (!type) throw StoreFailure(type.error().code, type.error().message);
  return **type;
}

const Schema& readType(ReadTransaction& view, std::uint64_t fingerprint) {
  const Key key = Key(Table::Types).addNumber(fingerprint);
  const auto entry = seekWithin(view, key, key);
  if (!entry) {
    throw StoreFailure(ErrorCode::NotFound,
                       fmt::format("it has no description of type {:016x}", fingerprint));
  }
  return typeIn(*entry);
}

}  // namespace perdure::detail::blocks
