foreach name, source : kernel_sources
  py.extension_module(
    name,
    source,
    dependencies: kernel_dependency,
    install: true,
    subdir: 'oddsmith/_kernels/baseline',
  )
endforeach
