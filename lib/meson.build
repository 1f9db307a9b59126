base_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [expected_dep, threads_dep],
)

# g++ 12 raises a false alarm inside fmt 9.
quiet_fmt = cpp.get_id() == 'gcc' ? ['-Wno-stringop-overflow'] : []

# For code that leaves the work to the rest of the library, and so gains little from -O3.
quick_to_build = get_option('optimization') in ['2', '3'] ? ['-O1'] : []

# libperdure.so exports only what an installed header declares, between its visibility pragmas.
module_options = {'gnu_symbol_visibility': 'inlineshidden'}
if meson.is_subproject()
  # Meson ignores a subproject's default for these.
  module_options += {'override_options': ['unity=on', 'unity_size=100']}
endif

# Each module appends its static library to `modules` and defines `<module>_dep`.
modules = []
subdir('perdure/core')
subdir('perdure/runtime')
subdir('perdure/transport')
subdir('perdure/journal')
subdir('perdure/delivery')
subdir('perdure/actor')
subdir('perdure/persistence')
subdir('perdure/remote')
subdir('perdure/system')
subdir('perdure/projection')
subdir('perdure/queue')
subdir('perdure/workflow')
cctz_dep = cpp.find_library('cctz', has_headers: 'cctz/time_zone.h', required: not meson.is_subproject())
if cctz_dep.found()
  subdir('perdure/schedule')
endif
if with_http
  subdir('perdure/json')
  subdir('perdure/http')
endif
subdir('console')
subdir('perdure/admin')
subdir('perdure/testkit')

# The whole library, linked statically: for the command, examples, benchmarks and parent projects.
perdure_dep = declare_dependency(link_with: modules, dependencies: base_dep)

if with_command
  subdir('cli')
endif
