"""Compiles every Cython module. All other packaging is in pyproject.toml."""

import multiprocessing
import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

ROOT = Path("src")
# Cython generates this module. It holds the support code that each extension would else repeat.
SHARED = "floorcast._cython_support"
CORES = os.process_cpu_count()
# For `make test-bounds`.
CHECKED = bool(os.environ.get("FLOORCAST_CHECK_BOUNDS"))
# Cython checks indices, but not C's arrays and pointers.
SANITIZER = ["-fsanitize=address,bounds", "-fno-sanitize-recover=all"]


def extension(name: str, sources: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        include_dirs=[numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=["-O1", *SANITIZER] if CHECKED else ["-O3", "-g0"],
        extra_link_args=SANITIZER if CHECKED else [],
    )


extensions = [extension(SHARED, ["build/_cython_support.c"])] + [
    extension(".".join(source.relative_to(ROOT).with_suffix("").parts), [str(source)])
    # Some packages are links to the folders at the top of the checkout.
    for source in sorted(ROOT.rglob("*.pyx", recurse_symlinks=True))
]

# Any other way of starting Cython's workers would run this file again in each of them.
multiprocessing.set_start_method("fork", force=True)
setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[str(ROOT)],
        nthreads=CORES,
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "boundscheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            # Nothing pickles these classes or inspects their methods, and both cost much C.
            "auto_pickle": False,
            "binding": False,
        },
    ),
    options={"build_ext": {"parallel": CORES}},
)
