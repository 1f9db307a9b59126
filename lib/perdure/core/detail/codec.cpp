#include "perdure/core/detail/codec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <stdexcept>

#include "perdure/core/detail/inspect.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/propagate.hpp"
#include "perdure/core/detail/schema_table.hpp"

namespace perdure::detail {
namespace {

void addNames(TypeNode& type, const SchemaBuilder::Shape& shape) {
  type.version = shape.version;
  for (auto renames = shape.renames; !renames.empty();) {
    const auto [from, to] = takeRename(renames);
    type.renames.push_back({std::string(from), std::string(to)});
  }
  if (shape.enumerators.empty()) return;
  SignatureReader names(shape.enumeratorNames);
  for (const std::uint64_t value : shape.enumerators) {
    type.enumerators.push_back({value, std::string(names.nextName())});
  }
}

}  // namespace

const Schema& SchemaBuilder::build(Describe describe) {
  SchemaBuilder builder;
  describe(builder);
  return SchemaTable::ofProcess().adopt(std::move(builder.types_));
}

Result<void> SchemaBuilder::check(Describe describe) {
  try {
    SchemaBuilder builder;
    builder.checking_ = true;
    describe(builder);
    SchemaTable::ofProcess().adopt(std::move(builder.types_));
    return {};
  } catch (const std::logic_error& error) {
    return fail(ErrorCode::Invalid, error.what());
  }
}

void SchemaBuilder::add(const Shape& shape, std::initializer_list<Describe> parts) {
  const auto known = shape.identity == nullptr ? identities_.end()
                                               : std::ranges::find(identities_, shape.identity);
  const auto position = static_cast<std::uint32_t>(known - identities_.begin());
  if (known == identities_.end()) {
    identities_.push_back(shape.identity);
    types_.push_back({shape.kind, std::string(shape.name), shape.size, shape.per, {}, {}});
    for (auto names = shape.fields; !names.empty();) {
      types_[position].fields.emplace_back(takeFieldName(names));
    }
    addNames(types_[position], shape);
    if (checking_ && shape.requireSound != nullptr) shape.requireSound();
    for (const auto describe : parts) {
      describe(*this);
      types_[position].parts.push_back(added_);
    }
  }
  added_ = position;
}

void refusedByCodec(std::string_view name, const Error& error) {
  malformed(fmt::format("the codec of {} refused its value: {}", name, error.message));
}

Result<void> decodingFailed(const Schema& schema, std::string_view bytes) {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (...) {
    // The typed decoder keeps no track of where it is. A second walk finds the field's name.
    ValueVisitor nobody;
    PERDURE_DO(inspect(schema, bytes, nobody));
    return fail(ErrorCode::Corrupt, fmt::format("cannot decode {}: {}", schema.name(),
                                                describe(std::current_exception())));
  }
}

}  // namespace perdure::detail
