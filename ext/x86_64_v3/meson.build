foreach name, source : kernel_sources
  py.extension_module(
    name,
    source,
    c_args: '-march=x86-64-v3',
    dependencies: kernel_dependency,
    install: true,
    subdir: 'oddsmith/_kernels/x86_64_v3',
  )
endforeach
