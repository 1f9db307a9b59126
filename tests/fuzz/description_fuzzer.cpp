// Any bytes as a type's description, and then as a value of that type.
#include <fuzzer/FuzzedDataProvider.h>

#include "core/samples.hpp"
#include "perdure/core/detail/inspect.hpp"
#include "perdure/core/detail/invariant.hpp"
#include "perdure/core/detail/schema_table.hpp"
#include "perdure/core/detail/transcode.hpp"

namespace perdure::detail {
namespace {

/// Random bytes are seldom a description, so most inputs edit the nodes of a real one.
std::string editedDescription(FuzzedDataProvider& input) {
  const auto real = schemaOf<test::Everything>().types();
  std::vector<TypeNode> types(real.begin(), real.end());
  for (auto edits = input.ConsumeIntegralInRange(0, 4); edits > 0; --edits) {
    auto& type = types[input.ConsumeIntegralInRange<std::size_t>(0, types.size() - 1)];
    const auto number = input.ConsumeIntegral<std::uint8_t>();
    switch (input.ConsumeIntegralInRange(0, 5)) {
      case 0:
        type.kind = TypeKind{number};
        break;
      case 1:
        type.size = number;
        break;
      case 2:
        type.parts.push_back(number);
        break;
      case 3:
        if (!type.parts.empty()) type.parts.back() = number;
        break;
      case 4:
        if (!type.enumerators.empty())
          type.enumerators.front().name.assign(1, static_cast<char>(number));
        break;
      default:
        if (!type.fields.empty()) swap(type.fields[0], type.fields[number % type.fields.size()]);
    }
  }
  return Schema::descriptionOf(types);
}

void tryDescription(FuzzedDataProvider input) {
  const auto description =
      input.ConsumeBool() ? input.ConsumeRandomLengthString() : editedDescription(input);
  const auto value = input.ConsumeRemainingBytesAsString();

  SchemaTable table(std::size_t{16} << 20U);
  const auto interned = table.intern(description);
  if (!interned) return;
  const auto& schema = **interned;
  invariant(schema.description() == description, "a description has one form");

  ValueVisitor nobody;
  const auto inspected = inspect(schema, value, nobody);
  invariant(inspected || inspected.error().code == ErrorCode::Corrupt, "bad bytes are Corrupt");

  const auto& ours = schemaOf<test::Everything>();
  invariant(mappingOf(schema, ours, Purpose::EventOrMessage) ||
                !mappingOf(schema, ours, Purpose::Snapshot),
            "what matches is readable");

  const auto same = sameValue(schema, value, std::string(value.rbegin(), value.rend()));
  invariant(same || same.error().code == ErrorCode::Corrupt, "bad bytes are Corrupt");
  if (const auto mapping = mappingOf(schema, ours, Purpose::Reply)) {
    std::string buffer;
    const auto bytes = transcode(**mapping, value, buffer);
    invariant(bytes || !inspected || bytes.error().code == ErrorCode::Invalid,
              "sound bytes are refused only for what they hold");
  }
}

}  // namespace
}  // namespace perdure::detail

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  perdure::detail::tryDescription(FuzzedDataProvider(data, size));
  return 0;
}
