#include "perdure/journal/embedded/log/mark.hpp"

namespace perdure::detail::wal {

std::optional<LogMark> findLogMark(ReadTransaction& view) {
  const auto body = blocks::find(view, blocks::Key(blocks::Table::LogMark));
  if (!body) return std::nullopt;
  blocks::FieldReader fields(*body);
  return LogMark{fields.number(), fields.number(), fields.number(), fields.number(),
                 fields.number()};
}

void putLogMark(blocks::Editor& editor, const LogMark& mark) {
  std::string body;
  for (const auto field : {mark.salt, mark.window, mark.frame, mark.serial, mark.partlyBefore}) {
    blocks::addNumber(body, field);
  }
  editor.put(blocks::Key(blocks::Table::LogMark), body);
}

void eraseLogMark(blocks::Editor& editor) { editor.erase(blocks::Key(blocks::Table::LogMark)); }

}  // namespace perdure::detail::wal
