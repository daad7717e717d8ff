"""Jobs that break, under a real `mpiexec`, and launches that are set up wrongly."""

import re

import numpy as np
import pytest

MAKE = "import toolkit; toolkit.distribute.MultiWorkerMirroredStrategy()"


@pytest.mark.parametrize("data", [{}, pytest.param({"OWN_SHARDS": "1"}, marks=pytest.mark.slow)])
def test_a_killed_worker_ends_the_job_which_then_resumes_to_the_same_bits(launch, data):
    killed = launch(2, "resumable", fails=True, ACCIDENT="kill", **data)
    process = re.search(r"worker 1 \(process (\d+) ", killed.output)[1]
    assert killed.output.count(process) > 1, killed.output  # The launcher's report names it too.
    resumed, unbroken = launch(2, "resumable", folder=killed.folder, **data), launch(2, "resumable", **data)
    expected = unbroken.results[0]["resumable"]
    assert len(resumed.results) == 2
    for found in (each["resumable"] for each in resumed.results):
        assert (found["steps"], expected["steps"]) == (8, 15)
        np.testing.assert_equal(found["weights"], expected["weights"])
        assert found["history"]["loss"][-2:] == expected["history"]["loss"][-2:]
    assert not (killed.folder / "backup").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("accident", "message"),
    [
        ("raise", r"worker 1 \(.*\) raised KeyError: 'lost key'"),
        ("stall", r"job: worker 1 \([^)]*\) did not respond for 20 seconds"),
        ("exit", r"worker 1 \([^)]*\) exited while others were still working"),
        ("stray", r"out of step: worker 0 .* but worker 1 "),
    ],
)
def test_a_worker_in_trouble_ends_the_job_and_is_named(launch, accident, message):
    job = launch(3, "resumable", fails=True, ACCIDENT=accident, TOOLKIT_WORKER_TIMEOUT="20")
    assert re.search(message, job.output), job.output


def test_a_plain_process_is_one_worker(mpiexec):
    pytest.importorskip("mpi4py")
    job = mpiexec(None, ["-c", f"{MAKE}.run(lambda: print(toolkit.distribute.get_strategy().num_replicas_in_sync))"])
    assert (job.status, job.output.split()[-1]) == (0, "1")


def test_mpi_loads_only_with_the_strategy_and_its_absence_names_the_extra(mpiexec):
    script = "import sys, toolkit.distribute; assert 'mpi4py' not in sys.modules; sys.modules['mpi4py'] = None; "
    assert re.search(r"pip install .*\[mpich\]", mpiexec(None, ["-c", script + MAKE]).output)
