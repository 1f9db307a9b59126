# The last way, as a subproject, compiles the library again: .ci/run does that once.
install_check = find_program('check.sh')
sanitizer_args = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]
foreach way, tool : {'pkg-config': 'pkg-config', 'uninstalled': 'pkg-config', 'cmake': 'cmake'}
  if find_program(tool, required: false).found()
    test(
      'install-' + way,
      install_check,
      args: [way, meson.project_build_root()],
      env: {'CXX': ' '.join(cpp.cmd_array() + sanitizer_args)},
      depends: [libperdure.get_shared_lib(), libperdure.get_static_lib(), perdure_command],
      suite: 'install',
      timeout: 180,
    )
  endif
endforeach

test(
  'packaging',
  find_program('packaging_test.py'),
  args: [meson.project_source_root(), systemd_unit, perdure_command],
  suite: 'install',
)

example_objects = []
foreach example : example_programs
  example_objects += example.extract_all_objects(recursive: false)
endforeach
test(
  'symbols',
  find_program('symbols.py'),
  args: [
    libperdure.get_shared_lib(),
    libperdure.get_static_lib(),
    public_api_lib,
    manual_lib,
    static_library('example-objects', objects: example_objects),
  ],
  suite: 'install',
)

test(
  'shared-library',
  executable(
    'shared-library-test',
    'shared_library_test.cpp',
    cpp_args: '-O0',
    # As a user may: the headers must then still share their variables with the library.
    gnu_symbol_visibility: 'inlineshidden',
    dependencies: base_dep,
    link_with: libperdure.get_shared_lib(),
  ),
  suite: 'install',
)
