test(
  'queue',
  executable(
    'queue-test',
    'attempts_test.cpp',
    'broker_test.cpp',
    'load_test.cpp',
    'scattered_test.cpp',
    'sender_test.cpp',
    'state_test.cpp',
    dependencies: [test_dep, queue_dep, testkit_dep],
  ),
  timeout: 300,
)

queue_server_args = ['-DPERDURE_COMMAND="@0@"'.format(perdure_command.full_path())]
foreach name : ['beanstalkd', 'promtool', 'ruby']
  program = find_program(name, required: false)
  # Without it the tests that need it fail, by this name.
  queue_server_args += '-DPERDURE_@0@="@1@"'.format(
    name.to_upper(),
    program.found() ? program.full_path() : name,
  )
endforeach

test(
  'queue-servers',
  executable(
    'queue-servers-test',
    'beanstalk_test.cpp',
    'command_test.cpp',
    'ports_test.cpp',
    'receive_test.cpp',
    'servers.cpp',
    'stored_test.cpp',
    cpp_args: queue_server_args + [
      '-DPERDURE_BEANEATER_SCRIPT="@0@"'.format(meson.current_source_dir() / 'mail_worker.rb'),
      '-DPERDURE_QUEUE_FIXTURES="@0@"'.format(meson.current_source_dir()),
      '-DPERDURE_SANITIZED=@0@'.format(get_option('b_sanitize') != 'none'),
    ],
    dependencies: [test_dep, queue_dep, postgres_server_dep, testkit_dep],
  ),
  depends: perdure_command,
  timeout: 300,
)
