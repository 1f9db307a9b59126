project(
  'liburing',
  'c',
  version: '2.14',
  license: 'MIT',
  default_options: ['warning_level=0', 'werror=false'],
)

# Its own script probes the kernel's headers, and writes the results beside the sources.
run_command(
  'sh', '-c', 'cd "$0" && sh ./configure --use-libc --cc="$1"',
  meson.current_source_dir(), ' '.join(meson.get_compiler('c').cmd_array()),
  check: true,
)

uring = static_library(
  'uring',
  files('src/queue.c', 'src/register.c', 'src/setup.c', 'src/syscall.c', 'src/version.c'),
  c_args: [
    '-D_GNU_SOURCE',
    '-DLIBURING_INTERNAL',
    '-include', meson.current_source_dir() / 'config-host.h',
  ],
  include_directories: 'src/include',
  override_options: ['unity=off'],
)
meson.override_dependency(
  'liburing',
  declare_dependency(link_with: uring, include_directories: include_directories('src/include', is_system: true)),
)
