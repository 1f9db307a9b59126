// Finds a member that PERDURE_RECORD leaves out of a class which is not an aggregate.
//
// C++20 shows nothing of such a class's members, and its size is not enough: a flag can hide in
// what would be padding, and a Transient takes room by right. Each compiler has one builtin that
// knows more. Clang's lists the members, so the mistake is a compile error there. GCC's tells the
// members' bytes from padding, but only at run time, so the type is refused when it is first used.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace perdure::detail {

/// The bytes of one object that belong to a member and are not accounted for yet.
class MemberBytes {
 public:
  /// `mask` has `size` bytes, which are zero in padding. Until this is destroyed, each Transient
  /// that its thread constructs inside `object` is accounted for.
  MemberBytes(const void* object, const void* mask, std::size_t size);
  MemberBytes(const MemberBytes&) = delete;
  MemberBytes& operator=(const MemberBytes&) = delete;
  ~MemberBytes();

  void accountFor(const void* part, std::size_t size) noexcept;
  bool allAccountedFor() const;

 private:
  const void* object_;
  std::vector<unsigned char> mask_;
  MemberBytes* outer_;
};

/// Throws std::invalid_argument.
[[noreturn]] void refuseUnlistedMember(std::string_view storedName);

/// Room for a T that is never constructed.
template <class T>
union Unconstructed {
  // NOLINTBEGIN(modernize-use-equals-default): those would be deleted
  Unconstructed() {}
  ~Unconstructed() {}
  // NOLINTEND(modernize-use-equals-default)
  T object;
};

#ifdef __clang__

/// Follows the calls that `__builtin_dump_struct` makes to print an object. It opens a brace for
/// the object, for each base, and for each member that is an aggregate.
struct MemberCounter {
  std::size_t count = 0;
  /// Braces open since the member that was counted last.
  int inMember = 0;
  bool afterMember = false;

  template <class... A>
  constexpr void operator()(std::string_view format, const A&... arguments) {
    const bool member = format.starts_with("%s%s %s");
    if (format == " {\n" && (afterMember || inMember > 0)) ++inMember;
    if (format.ends_with("}\n") && inMember > 0) --inMember;
    if constexpr (sizeof...(A) >= 3) {
      if (member && inMember == 0) ++count;
      if (member && inMember == 1 && isMark(arguments...)) --count;
    }
    afterMember = member;
  }

  template <class Indent, class Type, class Name, class... Value>
  static constexpr bool isMark(const Indent&, const Type&, const Name& name, const Value&...) {
    return std::string_view(name) == "perdureMark";
  }
};

template <class T>
inline Unconstructed<T> unconstructed;

template <class T>
consteval std::size_t countMembers() {
  MemberCounter counter;
  __builtin_dump_struct(&unconstructed<T>.object, counter);
  return counter.count;
}

/// The members of T and of its bases that are not Transient, as far as the compiler shows them.
template <class T>
constexpr std::size_t hiddenMembers() {
  if constexpr (requires { typename std::integral_constant<std::size_t, countMembers<T>()>; }) {
    return countMembers<T>();
  } else {
    // It has a virtual base, or a bit-field or a reference, which cannot be stored.
    constexpr std::size_t moreThanAreListed = 256;
    return std::is_polymorphic_v<T> ? 0 : moreThanAreListed;
  }
}

/// Whether `listsEveryMember` has anything to add to what was checked at compile time.
template <class T>
inline constexpr bool checkedAtRunTime = false;

template <class T>
bool listsEveryMember();

#else

template <class T>
constexpr std::size_t hiddenMembers() {
  return 0;
}

/// Neither virtual nor repeated. The cast is C's, which also reaches private bases.
template <class Base, class T>
concept SimpleBaseOf = requires(Base* base) { (T*)base; };

template <class T, class... Base>
struct Ancestry {
  static constexpr bool plain = (std::is_aggregate_v<T> && ... && std::is_aggregate_v<Base>);
  static constexpr bool simple = (SimpleBaseOf<Base, T> && ...);

  static void accountForVirtualTables(const T& record, MemberBytes& bytes) {
    if (std::is_polymorphic_v<T>) bytes.accountFor(std::addressof(record), sizeof(void*));
    (bytes.accountFor((const Base*)std::addressof(record),
                      std::is_polymorphic_v<Base> ? sizeof(void*) : 0),
     ...);
  }
};

template <class T>
struct AncestryOf {
  using Type = Ancestry<T, __bases(T)...>;
};

template <class T>
inline constexpr bool checkedAtRunTime =
    !AncestryOf<T>::Type::plain && AncestryOf<T>::Type::simple &&
    std::is_default_constructible_v<T>;

/// Constructs a T to see where its fields and its Transients lie. One thread at a time.
template <class T>
bool listsEveryMember() {
  static Unconstructed<T> room;
  std::memset(static_cast<void*>(&room), 0xff, sizeof room);
  __builtin_clear_padding(&room);
  MemberBytes bytes(&room, &room, sizeof(T));
  T* const record = ::new (static_cast<void*>(&room)) T();
  std::apply([&](auto&... field) { (bytes.accountFor(std::addressof(field), sizeof field), ...); },
             record->perdureFields());
  AncestryOf<T>::Type::accountForVirtualTables(*record, bytes);
  record->~T();
  return bytes.allAccountedFor();
}

#endif

/// Throws std::invalid_argument if T has a member that is neither listed nor Transient.
template <class T>
void requireEveryMemberListed() {
  if constexpr (checkedAtRunTime<T>) {
    static const bool complete = listsEveryMember<T>();
    if (!complete) refuseUnlistedMember(T::perdureName());
  }
}

}  // namespace perdure::detail

#pragma GCC visibility pop
