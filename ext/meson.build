# Each kernel is translated to C once, then compiled once per instruction set.
kernels = [
  'arrow',
  'attempt',
  'buckets',
  'cholesky',
  'columns',
  'compressed_gram',
  'criterion',
  'curve_sums',
  'curves',
  'conjugate',
  'descent',
  'design',
  'distinct_rows',
  'draw_predictions',
  'elementwise',
  'evidence',
  'estimate',
  'firth',
  'frozen',
  'gibbs',
  'gibbs_joint',
  'gram',
  'gram_model',
  'grouping',
  'hashes',
  'horseshoe',
  'judged',
  'kernel_algebra',
  'kernel_ridge',
  'kernel_values',
  'labels',
  'libraries',
  'likelihood',
  'linear_posterior',
  'loss',
  'means',
  'newton',
  'passes',
  'path_losses',
  'pool',
  'probabilities',
  'products',
  'quadratic',
  'ranks',
  'replicates',
  'resample',
  'residual_model',
  'residuals',
  'ridge',
  'row_products',
  'scan',
  'scores',
  'sparse_gram',
  'spread',
  'shrink',
  'screening',
  'standardise',
  'subset_bounds',
  'subset_scan',
  'subset_search',
  'subset_surface',
  'subset_sweeps',
  'summed',
  'support_fit',
  'swap_search',
  'sweep',
  'target',
  'term_sets',
  'transpose',
  'trend_barrier',
  'trend_smoother',
  'trend_spline',
  'trend_squared',
  'trend_steps',
  'tridiagonal',
  'variates',
  'wald',
  'working_set',
]

# Cython finds `oddsmith._kernels.x` by its path, so give this folder that path.
package_root = meson.current_build_dir() / 'package'
run_command('mkdir', '-p', package_root / 'oddsmith', check: true)
run_command('ln', '-sfn', meson.current_source_dir(), package_root / 'oddsmith/_kernels', check: true)

directives = [
  'boundscheck=' + get_option('boundscheck').to_string('True', 'False'),
  'wraparound=False',
  'cdivision=True',
  'initializedcheck=False',
  'auto_pickle=False',
]
kernel_sources = {}
foreach name : kernels
  kernel_sources += {
    name: custom_target(
      input: name + '.pyx',
      output: name + '.c',
      depfile: name + '.c.dep',
      command: [
        meson.get_compiler('cython').cmd_array(),
        ['-3', '--depfile', '-X', ','.join(directives), '-I', package_root],
        ['--module-name', 'oddsmith._kernels.' + name, '@INPUT@', '-o', '@OUTPUT@'],
      ],
    ),
  }
endforeach

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
kernel_dependency = declare_dependency(
  include_directories: '.',
  compile_args: [
    '-I' + numpy_include.stdout().strip(),
    '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
    '-fno-math-errno',
    '-fno-trapping-math',
    '-ffp-contract=fast',
  ],
  # NumPy ships its random distributions as static libraries beside its headers.
  link_args: [
    numpy_include.stdout().strip() / '../../random/lib/libnpyrandom.a',
    numpy_include.stdout().strip() / '../lib/libnpymath.a',
  ],
  dependencies: meson.get_compiler('c').find_library('m', required: false),
)

py.extension_module('_cpu', '_cpu.pyx', install: true, subdir: 'oddsmith')
if get_option('baseline')
  subdir('baseline')
endif
if host_machine.cpu_family() == 'x86_64'
  subdir('x86_64_v3')
endif
