"""Compiles every Cython module. All other packaging is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

ROOT = Path("src")
# For `make test-bounds`.
CHECKED = bool(os.environ.get("FLOORCAST_CHECK_BOUNDS"))
# Cython checks indices, but not C's arrays and pointers.
SANITIZER = ["-fsanitize=address,bounds", "-fno-sanitize-recover=all"]
# Path.rglob would not follow the links to the folders at the top of the checkout.
sources = sorted(
    Path(folder, name)
    for folder, _, names in os.walk(ROOT, followlinks=True)
    for name in names
    if name.endswith(".pyx")
)

extensions = [
    Extension(
        ".".join(source.relative_to(ROOT).with_suffix("").parts),
        [str(source)],
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=["-O1", *SANITIZER] if CHECKED else ["-O3", "-g0"],
        extra_link_args=SANITIZER if CHECKED else [],
    )
    for source in sources
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[str(ROOT)],
        compiler_directives={"boundscheck": CHECKED, "wraparound": False, "cdivision": True},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
