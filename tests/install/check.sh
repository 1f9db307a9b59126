#!/usr/bin/env bash
# Builds and runs the bank example outside the checkout, as a user of Perdure would. With pkg-config
# and as a wrap it does so for the shop too, which has a workflow, HTTP and the console.
#
# usage: check.sh pkg-config BUILD_DIR   against `meson install` of that build
#        check.sh cmake BUILD_DIR
#        check.sh uninstalled BUILD_DIR  against the build itself, through pkg-config
#        check.sh wrap [MESON_OPTION...] with the checkout as a subproject; compiles the library
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$work"' EXIT

die() { echo "$*" >&2 && exit 1; }

install_from() {
  meson install -C "$1" --destdir "$work/root" --no-rebuild --quiet
  libdir=$(dirname "$(find "$work/root" -name libperdure.so)")
  "$(find "$work/root" -type f -name perdure)" --version
  [[ -z $(find "$work/root" -name '*.cpp' -o -name meson.build) ]] || die 'sources were installed'
}

# The compiler says which installed headers the public ones need. That must be all of them.
check_headers() (
  cd "$root/lib"
  public=$(printf '#include <%s>\n' perdure/*.hpp perdure/*/*.hpp)
  cd "$work"
  # shellcheck disable=SC2086
  ${CXX:-c++} -std=c++20 -I"$1" -DPERDURE_ACCEPT_GCC12 -M -xc++ - <<<"$public" >needed ||
    die 'a header that is needed was not installed'
  diff <(tr ' ' '\n' <needed | grep '/perdure/.*\.hpp$' | sort -u) \
    <(find "$1/perdure" -type f | sort) || die 'the headers needed (<) are not those installed (>)'
)

# A repository of the files as they are now, committed or not.
publish() {
  mkdir "$1"
  git -C "$root" ls-files -zco --exclude-standard |
    tar -C "$root" -c --null --ignore-failed-read -T - | tar -C "$1" -x
  git -C "$1" init -q
  git -C "$1" add -A
  git -C "$1" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm copy
}

# Runs a build. Users of g++ 12 must be told of its miscompilation, and no others.
build() {
  "$@" 2>&1 | tee "$work/log"
  local told=no expected=no
  grep -q 'perdure: g++ 12 frees' "$work/log" && told=yes
  # shellcheck disable=SC2086
  [[ $(${CXX:-c++} -E -P -xc++ - <<<'__clang__ __GNUC__') != '__clang__ 12' ]] || expected=yes
  [[ $told == "$expected" ]] || die "the note on g++ 12: expected $expected, got $told"
}

app=$work/app
mkdir -p "$app/build"
cp "$root"/examples/{bank/bank.cpp,shop/shop.cpp,shop/payments.hpp} "$app"

case ${1:-} in
  pkg-config)
    install_from "$2"
    # The package file names the prefix, and the files are under the staging directory.
    prefix=$work/root$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --variable=prefix perdure)
    flags=$(PKG_CONFIG_PATH=$libdir/pkgconfig \
      pkg-config --define-variable=prefix="$prefix" --cflags --libs perdure)
    check_headers "$(dirname "$(find "$work/root" -type d -path '*/include/perdure')")"
    for program in bank shop; do
      # shellcheck disable=SC2086
      build ${CXX:-c++} -std=c++20 -Wall -Wextra -Werror "$app/$program.cpp" $flags \
        -Wl,-rpath,"$libdir" -o "$app/build/$program"
    done
    ;;
  uninstalled)
    export PKG_CONFIG_PATH=$2/meson-uninstalled
    [[ $(pkg-config --print-requires-private perdure) == *'liburing >= 2.3'* ]] ||
      die 'any liburing is accepted'
    # shellcheck disable=SC2046,SC2086
    build ${CXX:-c++} -std=c++20 "$app/bank.cpp" $(pkg-config --cflags --libs perdure) \
      -Wl,-rpath,"$2/packaging" -o "$app/build/bank"
    ;;
  cmake)
    install_from "$2"
    cp "$here/app/CMakeLists.txt" "$app"
    cmake -S "$app" -B "$app/build" -G Ninja -DCMAKE_PREFIX_PATH="$libdir/cmake" \
      -DCMAKE_CXX_FLAGS=-Werror
    build cmake --build "$app/build"
    ;;
  wrap)
    publish "$work/perdure.git"
    cp "$here/app/meson.build" "$app"
    mkdir "$app/subprojects"
    printf '[wrap-git]\nurl = file://%s\nrevision = HEAD\n\n[provide]\ndependency_names = perdure\n' \
      "$work/perdure.git" >"$app/subprojects/perdure.wrap"
    meson setup "$app/build" "$app" --force-fallback-for=perdure \
      -Dperdure:tls=disabled -Dperdure:postgres=disabled "${@:2}"
    build meson compile -C "$app/build"
    built=$(find "$app/build/subprojects" -type f -executable)
    [[ -z $built ]] || die "a subproject built more than the library: $built"
    [[ -z $(find "$app/build/subprojects/perdure" -name '*.o' ! -name '*-unity*') ]] ||
      die 'a subproject was not a unity build'
    [[ ! $(ldd "$app/build/bank") =~ libpq|libssl ]] || die 'a disabled feature was linked'
    ! grep -q 'Content-Security-Policy' "$app/build/bank" || die 'the bank has the console in it'
    ;;
  *) die "$(sed -n '2,/^set/s/^# \?//p' "$0")" ;;
esac

# Each run leaves Ada 700 cents more.
cd "$work"
"$app/build/bank"
output=$("$app/build/bank")
[[ $output == 'ada has 1400 cents'* ]] || die "the second run printed: $output"

[[ $1 == pkg-config || $1 == wrap ]] || exit 0
"$app/build/shop" shop.db 127.0.0.1:0 http://127.0.0.1:0 127.0.0.1:0 2>shop.log &
eventually() {
  for _ in {1..300}; do "$@" && return || sleep 0.1; done
  die "never true: $*; the shop said: $(<shop.log)"
}
eventually grep -q 'serving HTTP on' shop.log
fetch() { curl -sSf --noproxy '*' "$@"; }
console() { fetch -H "Authorization: Bearer $(<shop.db/admin.token)" "$(<shop.db/admin.url)/$1"; }
shows() { [[ $(console "$1") == *"$2"* ]]; }
# Nothing is in stock, so the order fails before it would pay.
fetch "$(sed -n 's/.*serving HTTP on //p' shop.log)/checkout/o1/start" \
  --json '{"item": "lamp", "card": "ada", "cents": 500}' >/dev/null
eventually shows 'api/run?kind=checkout&id=o1' 'sold out'
console console.js | cmp - "$root/lib/console/dist/console.js"
