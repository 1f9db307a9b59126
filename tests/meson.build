catch2_dep = dependency('catch2', default_options: ['tests=false'])
catch2_v3 = catch2_dep.version().version_compare('>=3')
# Optimising a test takes far longer than it saves. The library under test stays optimised.
test_args = ['-O0'] + (catch2_v3 ? ['-DPERDURE_CATCH2_V3'] : [])
if get_option('b_sanitize').contains('undefined')
  # Likewise UBSan's checks of every pointer, which the library keeps.
  test_args += '-fno-sanitize=null,alignment,pointer-overflow'
endif
catch_dep = declare_dependency(
  include_directories: include_directories('.'),
  compile_args: test_args,
  dependencies: [catch2_dep, base_dep, fmt_dep],
)
support_lib = static_library(
  'test-support',
  'support/main.cpp',
  'support/process.cpp',
  'support/seccomp.cpp',
  'support/temp_dir.cpp',
  dependencies: [catch_dep, core_dep],
)
test_dep = declare_dependency(link_with: support_lib, dependencies: catch_dep)
# Runs another program as a container's seccomp profile would.
without_io_uring = executable(
  'without-io-uring',
  'support/seccomp.cpp',
  'support/without_io_uring.cpp',
  include_directories: include_directories('.'),
)

subdir('conformance/suite')

subdir('core')
subdir('runtime')
subdir('journal')
subdir('postgres')
subdir('conformance')
subdir('cli')
subdir('actor')
subdir('remote')
subdir('system')
subdir('cluster')
subdir('queue')
subdir('http')
subdir('testkit')
subdir('workflow')
subdir('persistence')
subdir('idempotency')
subdir('projection')
subdir('examples')
subdir('simulation')

subdir('compile')
subdir('docs')
subdir('install')
subdir('releases')
subdir('lineage')
subdir('retention')
subdir('overload')
subdir('deploy')
subdir('schedule')
subdir('admin')
subdir('console')
if get_option('fuzz')
  subdir('fuzz')
endif
