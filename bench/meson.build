# A benchmark registers itself (see harness/bench.hpp); they run in the order of these files.
bench_sources = files(
  'harness/bench.cpp',
  'harness/main.cpp',
  'harness/report.cpp',
  'peers/caf.cpp',
  'peers/lmdb.cpp',
  'peers/rocksdb.cpp',
  'peers/sqlite.cpp',
  'recorder.cpp',
  'persist.cpp',
  'remote_deliver.cpp',
  'replay.cpp',
  'actors.cpp',
  'entities.cpp',
  'churn.cpp',
  'latency.cpp',
  'postgres.cpp',
)
# Asio is headers only, so its source finds it by itself.
bench_sources += files('peers/asio.cpp', 'runtime.cpp')
bench_deps = [
  perdure_dep,
  fmt_dep,
  cli11_dep,
  json_dep,
  lmdb_dep,
]
bench_args = quiet_fmt
if openssl_dep.found()
  bench_args += '-DPERDURE_MAKE_CERTIFICATES="@0@"'.format(make_certificates)
endif

# A peer that is not found is reported as missing.
peers = {
  'CAF': cpp.find_library('caf_core', has_headers: 'caf/all.hpp', required: false),
  'ROCKSDB': dependency('rocksdb', required: false),
  'SQLITE': dependency('sqlite3', required: false),
}
foreach name, peer : peers
  if peer.found()
    bench_deps += peer
    bench_args += '-DPERDURE_BENCH_' + name
  endif
endforeach

# The queue's benchmark starts its servers as the tests do. An empty path is a missing peer.
bench_sources += files('queue.cpp', '../tests/queue/servers.cpp', '../tests/support/process.cpp')
bench_deps += declare_dependency(include_directories: '../tests')
bench_args += '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path())
foreach name, file : {'BEANSTALKD': 'beanstalkd', 'REDIS': 'redis-server'}
  server = find_program(file, required: false)
  bench_args += '-DPERDURE_@0@="@1@"'.format(name, server.found() ? server.full_path() : '')
endforeach

# The tests have found a PostgreSQL server, and have the code that starts one.
if is_variable('postgres_server_args')
  bench_sources += files(
    '../tests/support/postgres_server.cpp',
    '../tests/support/temp_dir.cpp',
    'failover.cpp',
  )
  bench_deps += libpq_dep
  bench_args += postgres_server_args
endif

executable(
  'perdure-bench',
  bench_sources,
  cpp_args: bench_args,
  dependencies: bench_deps,
  link_depends: perdure_command,
  override_options: ['unity=off'],
)
