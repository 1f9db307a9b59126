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

fs = import('fs')
lib_dir = meson.project_source_root() / 'lib'
foreach header : run_command('installed_headers.py', lib_dir, check: true).stdout().split()
  install_headers(lib_dir / header, subdir: fs.parent(header))
  # Reading a file makes Meson configure again when it changes, and so keeps this list current.
  fs.read(lib_dir / header)
endforeach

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

# Examples to copy, and so not where systemd or Prometheus would read them.
data_dir = get_option('datadir') / 'perdure'
install_data('alerts.yml', install_dir: data_dir)
if with_command
  systemd_unit = configure_file(
    input: 'perdure-queue.service.in',
    output: 'perdure-queue.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: data_dir,
  )
endif
if with_http and cctz_dep.found()
  install_data('../lib/console/dist/licences.txt', install_dir: data_dir, rename: 'console-licences.txt')
endif
