"""Compiles every Cython module. All other packaging is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

sources = sorted(Path().glob("*/_*.pyx"))

# Cython finds `floorcast.features._hasher` for a cimport only under a folder named floorcast.
headers = Path("build/headers")
for header in Path().glob("*/_*.pxd"):
    link = headers / "floorcast" / header
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(header.resolve())

extensions = [
    Extension(
        f"floorcast.{source.parent}.{source.stem}",
        [str(source)],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=["-O3", "-g0"],
    )
    for source in sources
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[str(headers)],
        compiler_directives={"boundscheck": False, "wraparound": False, "cdivision": True},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
