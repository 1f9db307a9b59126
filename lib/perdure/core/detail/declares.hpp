// Whether a user's class declares a member that the library looks for, usable or not.
//
// `requires { state.onLoaded(); }` is false both when there is no such member and when it is
// private or has another signature, so on its own it would pass over the user's mistake in silence.
// Two things tell these cases apart. PERDURE_RECORD makes `Declares` a friend, which sees a
// record's private members. And in a class that is derived from the user's and from `HookNames`, a
// name is ambiguous exactly if the user's class has it, whatever its access and overloads.
#pragma once

#include <type_traits>

#pragma GCC visibility push(default)

namespace perdure::detail {

struct NoBase {};

template <class T>
concept Derivable = std::is_class_v<T> && !std::is_final_v<T> && std::is_destructible_v<T>;

template <class T>
using BaseIfDerivable = std::conditional_t<Derivable<T>, T, NoBase>;

struct HookNames {
  // NOLINTNEXTLINE(readability-identifier-naming): it stands for a type
  int tags, onLoaded, checkSnapshots, Upgrades;
};

template <class T>
struct WithHookNames : BaseIfDerivable<T>, HookNames {};

/// Whether `&T::member` has this type when the member is data and not a function.
template <class Address>
concept AddressOfData =
    std::is_member_object_pointer_v<Address> ||
    (std::is_pointer_v<Address> && std::is_object_v<std::remove_pointer_t<Address>>);

/// In a final class that is not a record, only public members are found.
struct Declares {
  template <class T>
  static constexpr bool record() {
    return requires { T::perdureName(); };
  }
  template <class T>
  static constexpr bool version() {
    return requires { T::perdureVersion(); };
  }
  template <class T>
  static constexpr bool renames() {
    return requires { T::perdureRenames(); };
  }
  template <class T>
  static constexpr bool upgrades() {
    return requires { typename T::Upgrades; } || !requires { &WithHookNames<T>::Upgrades; };
  }
  template <class T>
  static constexpr bool checkSnapshots() {
    return requires { &T::checkSnapshots; } || !requires { &WithHookNames<T>::checkSnapshots; };
  }
  template <class T>
  static constexpr bool onLoaded() {
    return requires { &T::onLoaded; } || !requires { &WithHookNames<T>::onLoaded; };
  }
  /// An event may well have a field of this name, which does not count.
  template <class T>
  static constexpr bool tags() {
    if constexpr (requires { &T::tags; }) {
      return !AddressOfData<decltype(&T::tags)>;
    } else {
      return !requires { &WithHookNames<T>::tags; };
    }
  }
};

}  // namespace perdure::detail

#pragma GCC visibility pop
