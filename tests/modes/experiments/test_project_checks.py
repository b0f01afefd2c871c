def test_a_better_route_that_breaks_a_named_check_does_not_land(lab):
    lab.project.env["LOOP_CHECK_LINT"] = "! grep -H BAD *.txt"
    lab.edits("echo 50 > cost.txt; echo BAD > bad.txt", "echo 80 > cost.txt")
    lab.cli("run", "-i", 2)
    assert lab.project.read("cost.txt") == "80\n"
    assert not (lab.project.root / "bad.txt").exists()
