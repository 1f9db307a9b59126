# A benchmark registers itself (see harness/bench.hpp); they run in the order of these files.
bench_sources = files(
  'recorder.cpp',
  'persist.cpp',
  'remote_deliver.cpp',
  'replay.cpp',
  'actors.cpp',
  'entities.cpp',
  'churn.cpp',
  'latency.cpp',
  'postgres.cpp',
  'runtime.cpp',
  'queue.cpp',
  'http.cpp',
  'workflow.cpp',
  'console.cpp',
)
harness_sources = files('harness/bench.cpp', 'harness/main.cpp', 'harness/report.cpp')
bench_deps = [
  perdure_dep,
  fmt_dep,
  cli11_dep,
  nlohmann_dep,
  lmdb_dep,
]
bench_args = quiet_fmt
if openssl_dep.found()
  bench_args += '-DPERDURE_MAKE_CERTIFICATES="@0@"'.format(make_certificates)
endif

# A peer that is not found is reported as missing. Asio's source finds its headers by itself.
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
harness_sources += files('../tests/queue/servers.cpp', '../tests/support/process.cpp')
bench_deps += declare_dependency(include_directories: '../tests')
bench_args += '-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path())
foreach name, file : {'BEANSTALKD': 'beanstalkd', 'REDIS': 'redis-server', 'NGINX': 'nginx', 'WRK': 'wrk'}
  server = find_program(file, dirs: '/usr/sbin', required: false)
  bench_args += '-DPERDURE_@0@="@1@"'.format(name, server.found() ? server.full_path() : '')
endforeach

# The tests have found a PostgreSQL server, and have the code that starts one.
if is_variable('postgres_server_args')
  harness_sources += files('../tests/support/postgres_server.cpp', '../tests/support/temp_dir.cpp')
  bench_sources += files('failover.cpp')
  bench_deps += libpq_dep
  bench_args += postgres_server_args
endif

harness_lib = static_library(
  'bench-harness',
  harness_sources,
  cpp_args: bench_args + quick_to_build,
  dependencies: bench_deps,
)
peers_lib = static_library(
  'bench-peers',
  'peers/asio.cpp',
  'peers/caf.cpp',
  'peers/lmdb.cpp',
  'peers/rocksdb.cpp',
  'peers/sqlite.cpp',
  'peers/synced_write.cpp',
  cpp_args: bench_args,
  dependencies: bench_deps,
)
executable(
  'perdure-bench',
  bench_sources,
  cpp_args: bench_args,
  dependencies: bench_deps,
  link_depends: perdure_command,
  link_with: [harness_lib, peers_lib],
)
