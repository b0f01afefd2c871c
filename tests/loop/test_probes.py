"""The script with which a critic shows a defect, and what else it says."""

import socket

from support.planning import in_turn, prompt
from support.project import PASS, gate, on_attempt, task, verdict

SHOWS_IT = 'echo "it says $(cat t1.txt)"; grep -q right t1.txt'


def test_a_probe_that_fails_goes_to_the_next_implementer_and_its_new_result_to_the_next_critic(project):
    project.backlog(task(1))
    project.agent(
        implementer=on_attempt("echo wrong > t1.txt; echo done", "rm t1.txt; touch t1.txt; echo done"),
        impl_critic="echo right > t1.txt\n" + on_attempt(verdict("FAIL", "It is wrong.", probe=SHOWS_IT), PASS),
    )
    project.run()
    assert project.outcomes() == ["FAIL", "PASS"] and len(project.calls("impl_critic")) == 2
    handed_on = project.prompt("implementer", attempt=2)
    assert SHOWS_IT in handed_on and "it says wrong\n[exited 1]" in handed_on
    assert f"$ {SHOWS_IT}\nit says\n[exited 1]" in project.prompt("impl_critic", attempt=2)
    assert SHOWS_IT in project.read(".loop-agent/evidence/loop-1/findings.md")


def test_a_probe_that_does_not_fail_is_put_back_and_the_critic_may_withdraw(project):
    project.backlog(task(1))
    project.agent(impl_critic=in_turn(verdict("FAIL", "It is empty.", probe="echo all well"), PASS))
    project.run()
    assert project.outcomes() == ["PASS"]
    assert "did not fail" not in prompt(project, "impl_critic", 1)
    assert all(it in prompt(project, "impl_critic", 2) for it in ("It is empty.", "all well\n[passed]", "did not fail"))


def test_it_is_put_back_only_once(project):
    project.backlog(task(1))
    project.agent(impl_critic=in_turn(verdict("FAIL", probe="true\0"), verdict("FAIL", "Still.", probe="true")))
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert len(project.calls("impl_critic")) == 2
    assert project.events("decision")[0]["reason"] == "Still. The critic's probe did not show this."


def test_a_probe_gets_the_paths_that_verify_names_and_not_those_that_it_names(project, tmp_path):
    for name in ("granted", "private"):
        (tmp_path / f"{name}.txt").write_text(f"{name} words\n")
    project.backlog(task(1, verify=f"test -f t1.txt -a -f {tmp_path}/granted.txt"))
    project.agent(impl_critic=verdict("FAIL", probe=f"cat {tmp_path}/granted.txt {tmp_path}/private.txt"))
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    findings = project.read(".loop-agent/evidence/loop-1/findings.md")
    assert "granted words" in findings and "private words" not in findings and "LOOP_SANDBOX_READ" not in findings


def test_a_probe_has_ports_of_its_own_where_verify_has_the_users_service(project):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        connect = f"(exec 3<>/dev/tcp/127.0.0.1/{port})"
        listen = f"python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'"
        project.backlog(task(1, verify=f"test -f t1.txt && {connect}"))
        project.agent(impl_critic=verdict("FAIL", probe=f"! {connect} && {listen} && exit 7"))
        project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert "[exited 7]" in project.read(".loop-agent/evidence/loop-1/findings.md")


def test_a_kill_during_the_probe_does_not_pay_for_the_verdict_again(project):
    project.backlog(task(1))
    project.agent(impl_critic=verdict("FAIL", probe=f"{gate('probe')}; false"))
    child = project.start("run", "-i", 1)
    project.reach("probe")
    child.kill()
    project.finish(child, -9)
    project.open("probe")
    project.run(code=1, LOOP_MAX_ATTEMPTS=1)
    assert project.outcomes() == ["FAIL"] and len(project.calls("impl_critic")) == 1


def test_what_the_critic_says_with_a_pass_is_kept(project):
    project.backlog(task(1), task(2, depends="1"), task(3, depends="2"))
    project.hook("commit-msg", '! grep -q forbidden "$1"')
    summaries = ("Adds\nthe file.", "Loop-Task: 9", "A forbidden word.")
    said = (verdict("PASS", "I ran it.", summary=summary, unchecked="Windows") for summary in summaries)
    project.agent(impl_critic=in_turn(*said))
    project.run()
    event = project.events("decision")[0]
    assert (event["review"], event["summary"], event["unchecked"]) == ("I ran it.", "Adds the file.", "Windows")
    bodies = [project.git("log", "-1", "--format=%b", f"HEAD~{back}").splitlines()[0] for back in (2, 1, 0)]
    assert bodies == ["Adds the file.", '"Loop-Task": 9', "Loop-Task: 3"]


def test_a_critic_that_only_reads_the_diff_has_no_files_and_no_probe(project):
    project.backlog(task(1))
    refusal = verdict("FAIL", probe='touch "$SCRATCH/ran"')
    project.agent(impl_critic=f'ls -A > "$SCRATCH/seen"\n{refusal}')
    project.run(code=1, LOOP_REVIEW="diff", LOOP_MAX_ATTEMPTS=1)
    assert project.outcomes() == ["FAIL"] and "You have no tools" in project.prompt("impl_critic")
    assert not (project.scratch / "seen").read_text() and not (project.scratch / "ran").exists()


def test_a_critic_that_ran_out_of_time_is_told_so_and_starts_from_a_fresh_copy(project):
    project.backlog(task(1))
    project.agent(impl_critic=in_turn("rm t1.txt; sleep 60", f"test -f t1.txt && {PASS}"))
    project.run("--skip", "plan", LOOP_STAGE_TIMEOUT=2)
    assert project.landed() == ["1"] and "ran out of time" in prompt(project, "impl_critic", 2)
