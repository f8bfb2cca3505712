from benchmarks.faults import FAULTS, run_trial


def test_kills_at_random_moments_leave_no_wrong_mixed_or_lost_result(tmp_path):
    counts = run_trial(tmp_path, rows=6000, kills=4, seed=1, faults=dict.fromkeys(FAULTS, 1))
    assert all(counts[f"kills of the {fault}"] == 1 for fault in FAULTS)
    assert not any(counts[harm] for harm in ("wrong", "mixed", "lost", "failed", "left over")), counts
