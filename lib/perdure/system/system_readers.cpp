// The part of System that reads indexes and registers readers.
#include "perdure/persistence/detail/reader_registry.hpp"
#include "perdure/runtime/detail/catch_up.hpp"
#include "perdure/system/detail/node.hpp"
#include "perdure/system/system.hpp"

namespace perdure {

IndexQuery System::index(std::string_view name) { return {node_.requireJournal(), name}; }

RegisteredReader System::tagReader(std::string_view name, std::string_view tag) {
  return detail::ReaderHandle::make(node_.requireJournal(), node_.router(), name,
                                    detail::Topic{detail::Sequence::Tag, std::string(tag)});
}

RegisteredReader System::actorReader(std::string_view name, std::string_view kind,
                                     std::string_view id) {
  const detail::TargetPtr actor = detail::Target::make(nullptr, {}, kind, id);
  Result<detail::Topic> topic =
      detail::Topic{detail::Sequence::Actor, std::string(actor->key().bytes())};
  if (const Error* defect = detail::defectOf(actor)) topic = fail(*defect);
  return detail::ReaderHandle::make(node_.requireJournal(), node_.router(), name, std::move(topic));
}

Task<Result<std::vector<ReaderStatus>>> System::readers() {
  PERDURE_TRY(const auto journal, node_.requireJournal());
  co_return co_await detail::statusOfReaders(*journal);
}

Task<Result<void>> System::dropReader(std::string name) {
  if (detail::isAhead()) co_await detail::catchUp();
  PERDURE_TRY(const auto journal, node_.requireJournal());
  PERDURE_CHECK(co_await detail::dropRegistrations(*journal, std::move(name)));
  co_return {};
}

}  // namespace perdure
