project('tl-expected', version: '1.3.1', license: 'CC0-1.0')

meson.override_dependency('tl-expected', declare_dependency(include_directories: 'include'))
# Perdure's installed headers include it.
install_headers('include/tl/expected.hpp', subdir: 'tl')
