cli11_dep = dependency('CLI11')

perdure_command = executable(
  'perdure',
  files(
    'journal/commands.cpp',
    'journal/erasure.cpp',
    'journal/files.cpp',
    'journal/inspect.cpp',
    'journal/json_lines.cpp',
    'journal/maintenance.cpp',
    'journal/progress_line.cpp',
    'journal/readers.cpp',
    'journal/salvage.cpp',
    'journal/stores.cpp',
    'journal/viewer.cpp',
    'main.cpp',
    'queue.cpp',
    'queue_clients.cpp',
    'queue_metrics.cpp',
    'queue_output.cpp',
    'queue_receive.cpp',
    'queue_serve.cpp',
    'queue_worker.cpp',
    'secrets.cpp',
  ),
  cpp_args: quiet_fmt + ['-DPERDURE_RELEASE="@0@"'.format(meson.project_version())],
  dependencies: [
    cli11_dep,
    http_dep,
    queue_dep,
  ],
  install: true,
)
