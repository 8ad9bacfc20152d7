"""Builds the kernels with the best options that the compiler proves to support.

LABELGRAPH_OPENMP=0 builds without threads; LABELGRAPH_SANITIZE=1 adds ASan and UBSan.
"""

import os
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("cython_ext")
OPENMP_PROBE = "#include <omp.h>\nint main() { return omp_get_max_threads() < 1; }"
COMPILER_PROBE = """
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 8
#error too old
#endif
int main() { if constexpr (true) return 0; }
"""
CLONES_PROBE = """
#include <cstdlib>
#if !defined(__x86_64__) || !defined(__GLIBC__)
#error clones need x86-64 and glibc
#endif
template <class T> __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
static T twice(T x) { return 2 * x; }
int main() { return twice(__builtin_cpu_supports("x86-64-v3")); }
"""


class ProbingBuild(build_ext):
    def finalize_options(self):
        super().finalize_options()
        # Objects left by a build with other options must not be reused.
        self.force = True

    def accepts(self, program, flags):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True

    def build_extensions(self):
        flags = ["-std=c++17", "-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-Wno-psabi"]
        if not self.accepts(COMPILER_PROBE, ["-std=c++17"]):
            raise CompileError(
                "labelgraph needs a working C++17 compiler: GCC 8 or later, or Clang. On a "
                "cluster, load a newer compiler's module, or name one in CC and CXX."
            )
        shared = []
        if os.environ.get("LABELGRAPH_OPENMP") != "0" and self.accepts(OPENMP_PROBE, ["-fopenmp"]):
            shared.append("-fopenmp")
        else:
            self.warn(
                "labelgraph is being built without OpenMP, so much of a fit will run on one core. "
                "To use them all, name a compiler that has OpenMP in CC and CXX."
            )
        if os.environ.get("LABELGRAPH_SANITIZE") == "1":
            shared += ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"]
        elif self.accepts(CLONES_PROBE, []):
            flags.append("-DLABELGRAPH_CLONES")
        for extension in self.extensions:
            extension.extra_compile_args = flags + shared
            extension.extra_link_args = shared
        super().build_extensions()


setup(
    ext_modules=[
        Extension(
            f"labelgraph._kernels.{source.stem}",
            [source.as_posix()],
            depends=[path.as_posix() for path in (*KERNELS.glob("*.h"), *KERNELS.glob("*.px[di]"))],
            include_dirs=[KERNELS.as_posix()],
            language="c++",
        )
        for source in sorted(KERNELS.glob("*.pyx"))
    ],
    cmdclass={"build_ext": ProbingBuild},
)
