"""What the attempts of one run share."""

import os
from collections.abc import Collection

from nightloop import providers
from nightloop.agents.client import Agents
from nightloop.agents.project_sandbox import make_sandbox
from nightloop.checks.runner import Verifier
from nightloop.errors import UserError, command
from nightloop.landing.destinations import Branch, WorkingTree
from nightloop.run.outside_failures import CommonCause
from nightloop.state.event_log import Events, new_run_id
from nightloop.state.journal import Journal
from nightloop.state.project import Project
from nightloop.state.settings import Settings
from nightloop.system.git import Repo
from nightloop.system.workspace.config import WorkspaceConfig
from nightloop.system.workspace.pool import Pool


class Night:
    def __init__(self, project: Project, settings: Settings, *, skip: Collection[str] = (), branch: str = "") -> None:
        self.project = project
        self.settings = settings
        self.skip = skip  # "plan", "review"
        self.repo = Repo(project.root)
        self.branch = branch or self.repo.branch()
        if not self.branch:
            raise UserError("No branch is checked out. Finish any rebase, or `git switch -c NAME`, and try again.")
        if not self.repo.resolve(f"refs/heads/{self.branch}"):
            raise UserError(f"The branch {self.branch} has no commit yet. `{command('init')}` makes the first one.")
        self.journal = Journal(project)
        self.events = Events(project, new_run_id())
        self.sandbox = make_sandbox(project, settings)
        site = WorkspaceConfig(
            self.repo,
            self.branch,
            self.sandbox,
            providers.without_keys(os.environ),
            settings.setup,
            settings.stage_timeout,
        )
        self.pool = Pool(site, project.private)
        self.agents = Agents(project, settings, self.sandbox, self.events)
        self.verifier = Verifier(project, settings)
        self.destination = (Branch if settings.commit_on_pass else WorkingTree)(self.repo, self.branch)
        self.common_cause = CommonCause(project, self.events, settings.max_attempts)
        self.check_timeout = 0.0

    @property
    def stages(self) -> list[str]:
        """The model stages of an attempt."""
        planning = [] if "plan" in self.skip else ["planner", "plan_critic"]
        return [*planning, "implementer", *([] if "review" in self.skip else ["impl_critic"])]

    def notice(self, text: str) -> None:
        self.events.emit("notice", text=text)
