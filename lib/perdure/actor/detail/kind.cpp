#include "perdure/actor/detail/kind.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "perdure/actor/detail/reading.hpp"

namespace perdure::detail {
namespace {

std::vector<const ValueType*> messagesOf(const Kind& kind) {
  std::vector<const ValueType*> messages;
  for (const Handler& handler : kind.handlers) messages.push_back(handler.message);
  return messages;
}

bool upgradesName(UpgradeTable table, std::string_view name) {
  return std::ranges::any_of(table, [&](const Upgrade& each) { return each.from->name == name; });
}

tl::unexpected<Error> notInProtocol(std::string_view name) {
  return fail(ErrorCode::Invalid, fmt::format("{} is not in its protocol", name));
}

}  // namespace

const Handler* Kind::handlerNamed(std::string_view name) const {
  for (const Handler& handler : handlers) {
    if (handler.message->name == name) return &handler;
  }
  return nullptr;
}

Result<BodyPtr> Kind::decode(BodyPtr encoded) const {
  if (encoded->type() != nullptr) return encoded;
  const std::string_view name = encoded->schema()->name();
  // A protocol has one message of each name, so without an upgrade there is nothing to choose.
  if (!upgradesName(messageUpgrades, name) && !upgradesName(eventUpgrades, name)) {
    const Handler* handler = handlerNamed(name);
    if (handler == nullptr) return notInProtocol(name);
    return convert(std::move(encoded), *handler->message);
  }
  const std::vector<const ValueType*> messages = messagesOf(*this);
  const std::array tables{messageUpgrades, eventUpgrades};
  auto message = UpgradingReader(messages, tables, UpgradingReader::Drops::Ignore)
                     .readOne(static_cast<const EncodedBody&>(*encoded));
  if (!message && message.error().code == ErrorCode::NotFound) return notInProtocol(name);
  return message;
}

Result<void> Kind::checkMessages() const { return checkTypes(messagesOf(*this), messageUpgrades); }

}  // namespace perdure::detail
