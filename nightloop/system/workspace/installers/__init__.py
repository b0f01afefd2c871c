"""Chooses the commands that install a commit's dependencies, for a project that has no LOOP_SETUP."""

import os

from nightloop.system import manifests
from nightloop.system.workspace.installers.common import CommitToInstall, Installer
from nightloop.system.workspace.installers.node import NodeInstallers
from nightloop.system.workspace.installers.python import PythonInstallers

_OTHERS = {  # manifest: command, and the folder that it fills
    "Gemfile": ("bundle check || { bundle config set --local path vendor/bundle && bundle install; }", ""),
    "composer.json": ("composer install --no-interaction", "vendor"),
    "mix.exs": ("mix deps.get", "deps"),
}


def needed(commit: CommitToInstall) -> list[Installer]:
    chosen = [*NodeInstallers(commit).choose(), *PythonInstallers(commit).choose()]
    for manifest, (command, package_folder) in _OTHERS.items():
        names = (manifest, *manifests.LOCK_FILES[manifest])
        paths = [path for path in commit.listed.manifests if os.path.basename(path) in names]
        for folder in commit.folders(paths):
            users_folder = commit.config.repo.top / folder / package_folder
            stamps = [users_folder] if package_folder else []
            chosen.append(commit.installer(folder, command, paths, users_folder.exists(), stamps))
    return [installer for installer in chosen if installer and installer.needed]
