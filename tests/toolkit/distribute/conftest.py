import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).with_name("scenarios.py")
THIS_HOST_ONLY = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"} if sys.platform == "linux" else {}


def run_job(workers, command, **environment):
    """Runs a Python command under `mpiexec`, or with `workers` of None, as a plain process."""
    launcher = []
    if workers is not None:
        pytest.importorskip("mpi4py")
        mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
        launcher = [mpiexec or pytest.skip("needs mpiexec"), "-n", str(workers)]
    with subprocess.Popen(
        [*launcher, sys.executable, *map(str, command)],
        env=os.environ | THIS_HOST_ONLY | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=300)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    return SimpleNamespace(status=process.returncode, output=output)


@pytest.fixture(scope="session")
def mpiexec():
    return run_job


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Runs scenarios on some workers, or for None, without a strategy. `results` has each worker's, by scenario."""

    def launch(workers, *scenarios, folder=None, fails=False, **environment):
        folder = folder or tmp_path_factory.mktemp("job")
        job = run_job(workers, [SCRIPT, folder, "workers" if workers else "plain", *scenarios], **environment)
        assert bool(job.status) == fails, job.output
        job.folder, job.results = folder, [pickle.loads(file.read_bytes()) for file in sorted(folder.glob("*.pickle"))]
        return job

    return launch
