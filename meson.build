project(
  'perdure',
  'cpp',
  version: '0.2.0',
  meson_version: '>=1.0.1',
  default_options: [
    'cpp_std=c++20',
    'warning_level=2',
    'buildtype=release',
    # One translation unit for each target reads the headers once, and is several times quicker.
    'unity=on',
    'unity_size=100',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-fno-semantic-interposition', language: 'cpp')
# The project's own code avoids what g++ 12 miscompiles. A parent project still gets the note.
add_project_arguments('-DPERDURE_ACCEPT_GCC12', language: 'cpp')
if cpp.get_id() == 'gcc'
  # g++ takes a source that a unity file includes for a header.
  add_project_arguments('-Wno-subobject-linkage', language: 'cpp')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
endif

threads_dep = dependency('threads')
uring_dep = dependency('liburing', version: '>=2.3')
lmdb_dep = dependency('lmdb')
fmt_dep = dependency('fmt')
xxhash_dep = dependency('libxxhash')
cpp.has_header('protozero/varint.hpp', required: true)
# Debian ships tl::expected with no pkg-config file.
expected_dep = cpp.has_header('tl/expected.hpp') ? declare_dependency() : dependency('tl-expected')

# The benchmarks and the fuzzers use code of the tests, and the tests run the command.
with_tests = get_option('tests') or get_option('bench') or get_option('fuzz')
with_command = (get_option('command') or with_tests) and not meson.is_subproject()

# The command needs JSON and HTTP, whatever the option says.
http_needed = with_command ? true : get_option('http')
nlohmann_dep = dependency('nlohmann_json', required: http_needed)
with_http = nlohmann_dep.found() and cpp.has_header('boost/beast/version.hpp', required: http_needed)

subdir('lib')
meson.override_dependency('perdure', perdure_dep)

if not meson.is_subproject()
  subdir('packaging')
  if with_tests
    subdir('examples')
    subdir('tests')
  endif
  if get_option('bench')
    subdir('bench')
  endif
endif
