import json
import os

import pytest

from support import needs

pytestmark = needs("npm")


@pytest.fixture
def monorepo(bench, project, registry):
    root = {"name": "root", "workspaces": ["packages/*"], "devDependencies": {"tool": registry.tarball("tool")}}
    project.commit(
        {
            ".gitignore": "node_modules/\n",
            "package.json": json.dumps(root),
            "packages/lib/package.json": '{"name": "lib", "version": "1.0.0"}',
            "packages/lib/index.js": "module.exports = 1",
            "packages/app/package.json": '{"name": "app", "dependencies": {"lib": "*"}}',
        }
    )
    bench.user("npm install && git add package-lock.json && git commit -qm lock")
    return bench


def test_packages_are_the_workspaces_own_and_need_no_install(monorepo, project, registry, monkeypatch):
    project.write({"packages/app/node_modules/nested/index.js": "module.exports = 5"})
    before = monorepo.state(project.root / "node_modules")
    monorepo.start(confined=False, subfolder="packages/app")
    assert monorepo.change("echo 'module.exports = 2' > ../lib/index.js") == ["packages/lib/index.js"]
    assert monorepo.sh("""node -p 'require("lib") + require("nested") + require("tool")'""") == "7tool"
    monorepo.sh("echo broken > ../../node_modules/tool/index.js && rm -r ../../node_modules/.bin")
    assert monorepo.state(project.root / "node_modules") == before


def test_an_edited_tool_does_not_help_verify(monorepo):
    monorepo.start()
    hide = "cp -p node_modules/tool/cli old; printf '#!/bin/sh\\nexit  0\\n' > node_modules/.bin/tool"
    assert monorepo.change(f"{hide}; touch -r old node_modules/tool/cli; rm old; mkdir node_modules/extra") == []
    assert monorepo.fails("node_modules/.bin/tool 1")
    monorepo.sh("node_modules/.bin/tool 0 && test ! -e node_modules/extra")


def test_a_members_new_dependency_is_installed(monorepo, project, registry):
    manifest = json.dumps({"name": "app", "dependencies": {"extra": registry.tarball("extra")}})
    assert monorepo.start().change(f"echo '{manifest}' > packages/app/package.json") == ["packages/app/package.json"]
    monorepo.sh("""cd packages/app && node -e 'require("extra")' && git diff --exit-code""")
    assert not (project.root / "node_modules/extra").exists()


def test_the_users_later_changes_arrive_on_the_next_night(bench, project):
    project.write({"node_modules/a/index.js": "1", "node_modules/b/index.js": "1"})
    bench.start()
    bench.user("echo 22 > node_modules/a/index.js && rm -r node_modules/b")
    assert bench.start().sh("ls node_modules && cat node_modules/a/index.js") == "a\n22"


def test_a_project_with_no_dependencies_runs_no_installer(bench, project, registry):
    (registry.folder / "bin/npm").write_text("#!/bin/sh\ntouch $SCRATCH/ran\n")
    os.chmod(registry.folder / "bin/npm", 0o755)
    project.commit({"package.json": '{"name": "plain"}'})
    bench.start()
    assert not (project.scratch / "ran").exists()
    bench.change("""echo '{"dependencies": {"a": "1"}}' > package.json""")
    assert (project.scratch / "ran").exists()
