// A user's `static upgrade(Old)`, whatever its types.
#pragma once

#include <array>
#include <optional>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "perdure/actor/detail/body.hpp"

#pragma GCC visibility push(default)

namespace perdure::detail {

struct Upgrade {
  const ValueType* from;
  /// Appends what `old`, a `from`, becomes. It throws what the user's code throws.
  void (*run)(Body& old, std::vector<BodyPtr>& results);
  /// Appends each type that `run` may give.
  void (*listResults)(std::vector<const ValueType*>& types);
};

/// The upgrades of one State or one actor class. They last as long as the program.
using UpgradeTable = std::span<const Upgrade>;

template <class Owner>
concept ListsUpgrades = requires { typename Owner::Upgrades; };

template <class Owner>
struct UpgradesOf {
  using Type = Upgrades<>;
};
template <ListsUpgrades Owner>
struct UpgradesOf<Owner> {
  using Type = typename Owner::Upgrades;
};

template <class T>
concept OptionalLike = !Named<T> && requires(T& value) { value.has_value(); };
template <class T>
concept VariantLike = !Named<T> && requires { std::variant_size<T>::value; };
template <class T>
concept RangeLike = !Named<T> && std::ranges::range<T>;
template <class T>
concept TupleLike = !Named<T> && !RangeLike<T> && requires { std::tuple_size<T>::value; };

/// Calls `take` with each value in what an upgrade returned, in order.
template <class T, class Take>
void forEachResult(T& result, const Take& take) {
  const auto each = [&](auto&... parts) { (detail::forEachResult(parts, take), ...); };
  if constexpr (OptionalLike<T>) {
    if (result.has_value()) each(*result);
  } else if constexpr (VariantLike<T>) {
    std::visit(each, result);
  } else if constexpr (RangeLike<T>) {
    for (auto& part : result) each(part);
  } else if constexpr (TupleLike<T>) {
    std::apply(each, result);
  } else {
    take(result);
  }
}

template <class T>
void listResultTypes([[maybe_unused]] std::vector<const ValueType*>& types) {
  if constexpr (OptionalLike<T>) {
    listResultTypes<std::remove_cvref_t<decltype(*std::declval<T&>())>>(types);
  } else if constexpr (RangeLike<T>) {
    listResultTypes<std::ranges::range_value_t<T>>(types);
  } else if constexpr (VariantLike<T> || TupleLike<T>) {
    [&]<template <class...> class List, class... Part>(List<Part...>*) {
      (listResultTypes<Part>(types), ...);
    }(static_cast<T*>(nullptr));
  } else if constexpr (!std::is_void_v<T>) {
    types.push_back(&valueType<T>);
  }
}

template <class Owner, class Old>
using Upgraded = std::remove_cvref_t<decltype(Owner::upgrade(std::declval<Old>()))>;

template <class Owner, class Old>
void runUpgrade(Body& old, [[maybe_unused]] std::vector<BodyPtr>& results) {
  if constexpr (std::is_void_v<Upgraded<Owner, Old>>) {
    Owner::upgrade(std::move(valueOf<Old>(old)));
  } else {
    auto result = Owner::upgrade(std::move(valueOf<Old>(old)));
    detail::forEachResult(result, [&]<class T>(T& value) {
      results.push_back(makeBody<std::remove_const_t<T>>(std::move(value)));
    });
  }
}

template <class Owner, class... Old>
UpgradeTable upgradeTableOf(Upgrades<Old...>) {
  (checkRecord<Old>(), ...);
  static constexpr std::array<Upgrade, sizeof...(Old)> table{
      Upgrade{&valueType<Old>, runUpgrade<Owner, Old>, listResultTypes<Upgraded<Owner, Old>>}...};
  return table;
}

/// The upgrades that a State or an actor class lists.
template <class Owner>
UpgradeTable upgradesOf() {
  static_assert(ListsUpgrades<Owner> || !Declares::upgrades<Owner>(),
                "perdure: make `using Upgrades = perdure::Upgrades<...>` public");
  return upgradeTableOf<Owner>(typename UpgradesOf<Owner>::Type{});
}

}  // namespace perdure::detail

#pragma GCC visibility pop
