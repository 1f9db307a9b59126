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
