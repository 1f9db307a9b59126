# Defines PERDURE_POSTGRES_BIN if the tests can start a server, and is empty otherwise.
postgres_server_dep = declare_dependency()
if not libpq_dep.found()
  subdir_done()
endif

pg_config = find_program('pg_config', required: false)
postgres_bin = ''
if pg_config.found()
  postgres_bin = run_command(pg_config, '--bindir', check: true).stdout().strip()
endif
if not import('fs').exists(postgres_bin / 'initdb')
  warning('The PostgreSQL journal will not be tested: install the server (postgresql on Debian)')
  subdir_done()
endif

postgres_server_args = ['-DPERDURE_POSTGRES_BIN="@0@"'.format(postgres_bin)]
pgbouncer = find_program('pgbouncer', '/usr/sbin/pgbouncer', required: false)
if pgbouncer.found()
  postgres_server_args += '-DPERDURE_PGBOUNCER="@0@"'.format(pgbouncer.full_path())
else
  warning('The PostgreSQL journal will not be tested behind a pool: install pgbouncer')
endif
postgres_server_dep = declare_dependency(
  link_with: static_library(
    'test-postgres-server',
    '../support/pgbouncer.cpp',
    '../support/postgres_server.cpp',
    cpp_args: postgres_server_args,
    dependencies: test_dep,
  ),
  compile_args: postgres_server_args,
)

test(
  'postgres',
  executable(
    'postgres_test',
    'faults_test.cpp',
    'leases_test.cpp',
    'opening_test.cpp',
    'operations_test.cpp',
    'pool_test.cpp',
    'relay.cpp',
    dependencies: [test_dep, conformance_dep, postgres_server_dep],
  ),
  timeout: 300,
)
