"""Access to the machine: files, git, child processes, the sandbox and workspaces."""
