"""Long evaluations, results from elsewhere, and readiness."""

SLOW = 'if grep -q 80 cost.txt && [ ! -e "$SCRATCH/ready" ]; then echo "not yet"; exit; fi'


def waiting(lab):
    lab.bench(SLOW)
    lab.edits("echo 80 > cost.txt")
    assert "E1 has no result yet" in lab.run(3).stdout


def test_a_later_run_collects_a_long_evaluation(lab, project):
    waiting(lab)
    assert (lab.record("E1")["classification"], lab.record("E1")["recommended_action"]) == ("await_eval", "wait")
    assert project.landed() == []
    (project.scratch / "ready").touch()
    lab.run(0)
    assert (lab.results(), project.landed(), project.calls("implementer")) == (["kept"], ["E1"], ["implementer E1 1"])


def test_a_result_after_the_decision_window_is_no_progress(lab, project):
    waiting(lab)
    (project.scratch / "ready").touch()
    lab.board("windows:\n  decision: 0.01s\n")
    lab.run(0)
    assert (lab.results(), project.landed()) == (["expired"], [])


def test_a_result_from_elsewhere_must_be_whole_and_comparable(lab, project):
    waiting(lab)
    good = ("--value", "7,7.1,7.2", "--baseline", "9,9.1,9.2")
    for words, complaint in {
        ("--value", "7,7,7"): "needs a baseline from the same place",
        ("--value", "7,nan,7", "--baseline", "9,9,9"): "nan is no result",
        ("--value", "7", "--baseline", "9"): "3 or more values",
        (*good, "--fingerprint", "abc"): "not comparable",
        (*good, "--commit", "HEAD"): "stale",
    }.items():
        assert complaint in lab.cli("record", *words, code=1).stderr
    lab.cli("record", "E1", *good)
    lab.run(0)
    assert (project.landed(), lab.record("E1")["metric"]["candidate"]) == (["E1"], 7.1)


def test_readiness_follows_the_evidence_and_never_implies_writing(lab, project):
    def ready(status):
        names = ("read_only_observer_ready", "decision_advisor_ready", "write_controller_ready")
        return [status[name] for name in names], status["missing_gates"]

    lab.board(allow_write="no")
    lab.edits("echo 80 > cost.txt")
    assert "Advice needs a baseline" in lab.cli("advise", code=1).stderr
    assert "allow_write: true" in lab.run(code=1).stdout  # having observed
    assert ready(lab.status()) == ([True, False, False], ["comparable_result", "human_reward", "write_opt_in"])
    lab.cli("record", "--route", "A bigger cache", "--value", "101,102,103", "--baseline", "99,100,101")
    lab.reward("E1")
    status = lab.status()
    assert (ready(status), status["classification"]) == (([True, True, False], ["write_opt_in"]), "blocked_by_safety")
    head = project.git("rev-parse", "HEAD")
    assert "Route:" in lab.cli("advise").stdout
    assert all(it in project.prompt("planner", "") for it in ("DEAD END, no gain] A bigger", "More of this kind"))
    assert (project.git("rev-parse", "HEAD"), project.calls("impl")) == (head, [])
    lab.bench("# changed by the user")
    assert ready(lab.status()) == ([False, False, False], ["baseline", "comparable_result", "write_opt_in"])
