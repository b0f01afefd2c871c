name: Test
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  test:
    strategy:
      fail-fast: false
      matrix: {os: [ubuntu-24.04, macos-15]}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.15"}
      - uses: actions/setup-node@v4
        with: {node-version: 26}
      - name: Lint and test on Linux
        if: runner.os == 'Linux'
        # The tests make namespaces of their own, which the profile for bubblewrap alone would not allow.
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          bash .ci/run
      - name: Test on macOS
        if: runner.os == 'macOS'
        # Without CI set, a test that needs Linux may skip. The private loopback exists only there.
        run: |
          brew install git-crypt git-lfs git-secrets tmux
          env -u CI ./loop.sh test --ignore tests/network
