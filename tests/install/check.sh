#!/usr/bin/env bash
# Builds and runs the bank example outside the checkout, as a user of Perdure would.
#
# usage: check.sh pkg-config BUILD_DIR   against `meson install` of that build
#        check.sh cmake BUILD_DIR
#        check.sh wrap [MESON_OPTION...] with the checkout as a subproject; compiles the library
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

die() { echo "$*" >&2 && exit 1; }

install_from() {
  meson install -C "$1" --destdir "$work/root" --no-rebuild --quiet
  libdir=$(dirname "$(find "$work/root" -name libperdure.so)")
  "$(find "$work/root" -type f -name perdure)" --version
  [[ -z $(find "$work/root" -name '*.cpp' -o -name meson.build) ]] || die 'sources were installed'
}

# A repository of the files as they are now, committed or not.
publish() {
  mkdir "$1"
  git -C "$root" ls-files -zco --exclude-standard |
    tar -C "$root" -c --null --ignore-failed-read -T - | tar -C "$1" -x
  git -C "$1" init -q
  git -C "$1" add -A
  git -C "$1" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm copy
}

app=$work/app
mkdir -p "$app/build"
cp "$root"/examples/bank/bank.cpp "$app"

case ${1:-} in
  pkg-config)
    install_from "$2"
    # The package file names the prefix, and the files are under the staging directory.
    prefix=$work/root$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --variable=prefix perdure)
    flags=$(PKG_CONFIG_PATH=$libdir/pkgconfig \
      pkg-config --define-variable=prefix="$prefix" --cflags --libs perdure)
    # shellcheck disable=SC2086
    ${CXX:-c++} -std=c++20 "$app/bank.cpp" $flags -Wl,-rpath,"$libdir" -o "$app/build/bank"
    ;;
  cmake)
    install_from "$2"
    cp "$here/app/CMakeLists.txt" "$app"
    cmake -S "$app" -B "$app/build" -G Ninja -DCMAKE_PREFIX_PATH="$libdir/cmake"
    cmake --build "$app/build"
    ;;
  wrap)
    publish "$work/perdure.git"
    cp "$here/app/meson.build" "$app"
    mkdir "$app/subprojects"
    printf '[wrap-git]\nurl = file://%s\nrevision = HEAD\n\n[provide]\ndependency_names = perdure\n' \
      "$work/perdure.git" >"$app/subprojects/perdure.wrap"
    meson setup "$app/build" "$app" --force-fallback-for=perdure -Dbuildtype=plain \
      -Dperdure:tls=disabled -Dperdure:postgres=disabled "${@:2}"
    meson compile -C "$app/build"
    built=$(find "$app/build/subprojects" -type f -executable)
    [[ -z $built ]] || die "a subproject built more than the library: $built"
    [[ ! $(ldd "$app/build/bank") =~ libpq|libssl ]] || die 'a disabled feature was linked'
    ;;
  *) die "$(sed -n '2,/^set/s/^# \?//p' "$0")" ;;
esac

# Each run leaves Ada 700 cents more.
cd "$work"
"$app/build/bank"
output=$("$app/build/bank")
[[ $output == 'ada has 1400 cents'* ]] || die "the second run printed: $output"
