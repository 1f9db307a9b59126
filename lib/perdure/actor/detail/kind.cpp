#include "perdure/actor/detail/kind.hpp"

#include <fmt/format.h>

namespace perdure::detail {

const Handler* Kind::otherHandlerFor(const Body& body) const {
  for (const std::span<const Handler> list : {handlers, builtIn}) {
    for (const Handler& handler : list) {
      const bool takes = body.type() != nullptr ? handler.message == body.type()
                                                : handler.message->name == body.schema()->name();
      if (takes) return &handler;
    }
  }
  return nullptr;
}

Result<BodyPtr> Kind::decode(BodyPtr encoded) const {
  if (encoded->type() != nullptr) return encoded;
  const Handler* handler = handlerFor(*encoded);
  if (handler != nullptr) return convert(std::move(encoded), *handler->message);
  return fail(ErrorCode::Invalid,
              fmt::format("{} is not in its protocol", encoded->schema()->name()));
}

}  // namespace perdure::detail
