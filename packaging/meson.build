# What `meson install` gives, apart from the `perdure` command.
# Until 1.0 a minor release may change the binary interface.
version_parts = meson.project_version().split('.')
libperdure = both_libraries(
  'perdure',
  link_whole: modules,
  # It compiles nothing, but perdure-uninstalled.pc takes its include path from here.
  include_directories: include_directories('../lib'),
  version: meson.project_version(),
  soversion: '.'.join([version_parts[0], version_parts[1]]),
  install: true,
)

# Headers lie beside their sources, and install_subdir takes no pattern.
header_dir = meson.project_source_root() / 'lib/perdure'
not_headers = run_command(
  'find', header_dir, '-type', 'f', '!', '-name', '*.hpp', '-printf', '%P\\n',
  check: true,
).stdout().split()
install_subdir(header_dir, exclude_files: not_headers, install_dir: get_option('includedir'))

import('pkgconfig').generate(
  libperdure,
  description: 'Durable actors for C++20',
  libraries: threads_dep,
)

cmake_dir = get_option('libdir') / 'cmake/perdure'
cmake_values = {
  'version': meson.project_version(),
  'major': version_parts[0],
  'minor': version_parts[1],
  'includedir': get_option('prefix') / get_option('includedir'),
  'cmakedir': get_option('prefix') / cmake_dir,
}
foreach name : ['perdure-config.cmake', 'perdure-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: cmake_values,
    install_dir: cmake_dir,
  )
endforeach
