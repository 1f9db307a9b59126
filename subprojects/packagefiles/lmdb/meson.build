project(
  'lmdb',
  'c',
  version: '0.9.33',
  license: 'OLDAP-2.8',
  default_options: ['warning_level=0', 'werror=false'],
)

lmdb = static_library(
  'lmdb',
  files('libraries/liblmdb/mdb.c', 'libraries/liblmdb/midl.c'),
  dependencies: dependency('threads'),
  override_options: ['unity=off'],
)
meson.override_dependency(
  'lmdb',
  declare_dependency(link_with: lmdb, include_directories: 'libraries/liblmdb'),
)
