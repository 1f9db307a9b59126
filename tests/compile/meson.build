compile_check = find_program('check.py')
mistakes = ['actor', 'record', 'workflow']

foreach subject : mistakes
  source = files(subject + '_mistakes.cpp')
  # Never built: it gives check.py and clang-tidy their compiler flags.
  static_library(subject + '-mistakes', source, dependencies: base_dep, build_by_default: false)
  test(
    subject + '-mistakes',
    compile_check,
    args: ['mistakes', meson.project_build_root(), source],
    suite: 'compile',
    timeout: 300,
  )
endforeach

# g++ does not see this mistake: tests/runtime/coroutine_test.cpp has what happens then.
if cpp.get_id() == 'clang'
  test(
    'forgotten-co-return',
    compile_check,
    args: ['returns', meson.project_build_root(), 'perdure/runtime/task.hpp'],
    timeout: 120,
  )
endif

test(
  'fmt-headers',
  compile_check,
  args: ['fmt', meson.project_build_root(), meson.project_source_root()],
  suite: 'compile',
)

test('includes', find_program('includes.py'), args: meson.project_source_root(), suite: 'compile')

# Building it is the test. tests/install checks that it links.
public_api_lib = static_library(
  'public-api',
  'public_api.cpp',
  cpp_args: '-O0',
  dependencies: base_dep,
)

test(
  'public-headers',
  compile_check,
  args: ['headers', meson.project_build_root(), meson.project_source_root() / 'lib'],
  suite: 'compile',
  timeout: 600,
)
