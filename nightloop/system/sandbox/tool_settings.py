"""Gives commands the user's settings for git and the package managers. Only installers get the credentials in them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from nightloop.system import git_settings, reaper
from nightloop.system.git import Git
from nightloop.system.sandbox import caches, grants
from nightloop.system.sandbox.policy import Alias
from nightloop.system.secret_words import SECRET_WORD
from nightloop.system.secrets import patterns

_FILES = """
    .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pnpm/rc .config/pnpm/config.yaml .config/pip/pip.conf .pip/pip.conf
    .config/uv/uv.toml .config/uv/.python-version .config/pypoetry/config.toml .config/pdm/config.toml .condarc
    .config/hatch/config.toml .cargo/config.toml .cargo/config .cargo/env .config/go/env .m2/settings.xml
    .m2/toolchains.xml .gradle/gradle.properties .gemrc .bundle/config .config/composer/config.json .tool-versions
    .config/mise/config.toml .python-version .nvmrc .config/git/ignore .config/git/attributes
    Library/Preferences/pnpm/rc Library/Application?Support/pip/pip.conf Library/Application?Support/go/env
"""
_FILES_OF_CREDENTIALS = ".config/pypoetry/auth.toml .config/composer/auth.json .composer/auth.json"
_FILES_FOR_PUBLISHING = ".pypirc .cargo/credentials.toml .cargo/credentials .gem/credentials"  # No command gets these.
_SCRIPTS = ".mavenrc .gradle/init.gradle* .gradle/init.d/*.gradle*"
_SIGNS_IN = re.compile(rf"{SECRET_WORD}|auth|key\b", re.I)
_FILE_VARIABLES = ("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "GOENV")
_REGISTRY_VARIABLES = """
    NPM_*TOKEN NODE_AUTH_TOKEN NPM_CONFIG_* npm_config_* YARN_* PNPM_* BUN_CONFIG_* COREPACK_* PIP_* UV_*INDEX*
    UV_FIND_LINKS POETRY_HTTP_BASIC_* PDM_PYPI_* CARGO_REGISTRIES_* BUNDLE_* COMPOSER_AUTH GOPROXY GOAUTH
"""
PROXY_VARIABLES = ("*_PROXY", "*_proxy")
_NAMES_A_PATH = re.compile(r"^.*(?:find-links|cert|cafile|cainfo|file://|excludesfile|attributesfile).*$", re.I | re.M)
_VARIABLE = re.compile(r"\$\{(?:env\.)?(\w+)")


class ToolSettings:
    def __init__(self, project: Path) -> None:
        self.harmless: list[Alias] = []
        self.with_credentials: list[Alias] = []
        self.paths: list[Path] = []  # Those that the settings name, such as a folder of wheels.
        self.registry_variables = [*_REGISTRY_VARIABLES.split(), *PROXY_VARIABLES]
        for file in _files():
            with suppress(OSError):
                self._add(file, os.fsdecode(file.read_bytes()))
        for file in filter(os.path.isfile, map(caches.moved, _FILES_OF_CREDENTIALS.split())):
            self.with_credentials.append(Alias(file, file))
        for script in _scripts():
            with suppress(OSError):
                self._add_script(script, os.fsdecode(script.read_bytes()))
        with suppress(OSError):  # A project's own .npmrc may name the variable that holds its registry's token.
            for name in (".npmrc", ".yarnrc.yml"):
                if (project / name).is_file():
                    self.registry_variables += _VARIABLE.findall((project / name).read_text(errors="replace"))
        if text := git_settings.as_file(git_settings.harmless(Git(project), ("global", "command"))):
            self.harmless.append(Alias(reaper.lasting_file(text), Path.home() / ".gitconfig"))
            self.with_credentials.append(self.harmless[-1])
            self._note_paths(text)

    def _add(self, file: Path, text: str) -> None:
        harmless, _ = patterns.without_credentials(text)
        self.harmless.append(Alias(reaper.lasting_file(harmless) if harmless != text else file, file))
        self.with_credentials.append(Alias(file, file))
        self.registry_variables += _VARIABLE.findall(text)
        self._note_paths(harmless)

    def _add_script(self, file: Path, text: str) -> None:
        """Code can hold a secret in any form, so one that speaks of signing in is for installers alone."""
        if _SIGNS_IN.search(text) or patterns.has_known_form(text):
            self.with_credentials.append(Alias(file, file))
        else:
            self._add(file, text)

    def _note_paths(self, text: str) -> None:
        for line in _NAMES_A_PATH.findall(text):
            self.paths += [
                path for path in grants.paths_in(line.rstrip("]"), Path.home()) if not grants.is_too_wide(path)
            ]


def files_with_credentials() -> list[Path]:
    """The package managers' files that may hold some."""
    others = map(caches.moved, f"{_FILES_OF_CREDENTIALS} {_FILES_FOR_PUBLISHING}".split())
    return [*_files(), *_scripts(), *filter(os.path.isfile, others)]


def _scripts() -> list[Path]:
    places = map(caches.moved, _SCRIPTS.split())
    return [file for place in places for file in place.parent.glob(place.name) if file.is_file()]


def _files() -> list[Path]:
    named = [Path(os.environ[name]) for name in _FILE_VARIABLES if os.environ.get(name, "").startswith("/")]
    usual = [caches.moved(name.replace("?", " ")) for name in _FILES.split()]
    return [file for file in dict.fromkeys([*usual, *named]) if os.path.isfile(file)]
