"""The files in which projects declare their dependencies."""

import re

LOCK_FILES = {
    "package.json": (
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "bun.lock",
        "bun.lockb",
    ),
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"),
    "Pipfile": ("Pipfile.lock",),
    "requirements.in": ("requirements.txt",),
    "Cargo.toml": ("Cargo.lock",),
    "go.mod": ("go.sum",),
    "Gemfile": ("Gemfile.lock",),
    "composer.json": ("composer.lock",),
    "mix.exs": ("mix.lock",),
    "pubspec.yaml": ("pubspec.lock",),
    "Package.swift": ("Package.resolved",),
}
LOCKS = frozenset(lock for locks in LOCK_FILES.values() for lock in locks)

# Where a manifest's tools install dependencies, and where they cache builds, relative to the manifest.
DEPENDENCY_FOLDERS = {
    "package.json": (".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz", ".pnp.cjs", ".pnp.loader.mjs"),
    "Gemfile": ("vendor", "vendor/bundle", ".bundle"),
    "composer.json": ("vendor",),
    "go.mod": ("vendor",),
    "Cargo.toml": ("vendor",),
    "mix.exs": ("deps",),
    "Podfile": ("Pods",),
}
BUILD_FOLDERS = {
    "package.json": (".next/cache", ".turbo", ".angular/cache", ".parcel-cache"),
    "Cargo.toml": ("target",),
    "build.gradle": (".gradle",),
    "build.gradle.kts": (".gradle",),
    "mix.exs": ("_build",),
    "pubspec.yaml": (".dart_tool",),
    "Package.swift": (".build",),
    "build.zig": (".zig-cache",),
}

_NAMES = {*LOCK_FILES, *LOCKS, *DEPENDENCY_FOLDERS, *BUILD_FOLDERS}
_NAMES |= {"setup.py", "setup.cfg", "pnpm-workspace.yaml", "pom.xml", "environment.yml"}
_REQUIREMENTS = re.compile(r"(?:^|/)(?:[^/]*requirements[^/]*|requirements/[^/]+)\.txt$")


def declares_dependencies(path: str) -> bool:
    """Whether `path` is a manifest or a lock file."""
    return path.rpartition("/")[2] in _NAMES or is_requirements(path)


def is_requirements(path: str) -> bool:
    return path.endswith(".txt") and bool(_REQUIREMENTS.search(path))
