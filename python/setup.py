"""Builds the extension against the installed libpinpool, or else against the one in this checkout."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CHECKOUT = Path(__file__).resolve().parent.parent


def version() -> str:
    header = (CHECKOUT / "include/pinpool.h").read_text(encoding="utf-8")
    return str(re.findall(r'define PP_VERSION "(.*)"', header)[0])


def installed_library_dirs() -> list[str] | None:
    """Where the library is, or nothing if the linker looks there anyway. None if it is not installed."""
    command = [os.environ.get("PKG_CONFIG", "pkg-config"), "--libs-only-L", f"pinpool >= {version()}"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    return [flag.removeprefix("-L") for flag in shlex.split(answer.stdout)]


class BuildExtension(build_ext):
    def build_extension(self, extension: Extension) -> None:
        if built := os.environ.get("PINPOOL_BUILD"):
            extension.library_dirs = [built]
        elif (installed := installed_library_dirs()) is not None:
            extension.library_dirs = extension.runtime_library_dirs = installed
        else:
            built = os.path.relpath(Path(self.build_temp, "library"), CHECKOUT)
            make = ["make", "--silent", f"--jobs={os.cpu_count()}", f"BUILD={built}", f"{built}/libpinpool.so"]
            subprocess.run(make, cwd=CHECKOUT, check=True)
            extension.library_dirs = [str(CHECKOUT / built)]
        super().build_extension(extension)


setup(
    version=version(),
    ext_modules=[
        Extension(
            "pinpool._native",
            sources=sorted(map(str, Path("native").glob("*.c"))),
            include_dirs=[str(CHECKOUT / "include")],
            libraries=["pinpool"],
            extra_compile_args=["-std=c11", "-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    # Forced, since what an earlier build left may be linked another way.
    options={"build_ext": {"force": True}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
