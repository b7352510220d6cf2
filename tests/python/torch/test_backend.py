"""Launches the jobs in jobs/. Each makes many checks, since importing PyTorch takes seconds."""

import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

JOBS = Path(__file__).parent / "jobs"
ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}

# This folder's name would pass for the package.
pytestmark = pytest.mark.skipif(
    getattr(importlib.util.find_spec("torch"), "origin", None) is None, reason="needs PyTorch"
)


def in_private_network():
    """What to put before a command. torchrun's store listens on every address that there is."""
    words = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    works = subprocess.run(["env", *words, "true"], capture_output=True, check=False)
    return words if works.returncode == 0 else []


def run(*command, expected="all checks passed"):
    with subprocess.Popen(
        [*map(str, command)],
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=240)
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGTERM)
            output, _ = job.communicate()
    assert job.returncode == 0, output
    assert expected in output, output


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_collectives_give_what_a_reference_does(ranks):
    run(sys.executable, JOBS / "collectives.py", ranks)


def test_mistakes_are_named_in_every_rank():
    run(sys.executable, JOBS / "mistakes.py")


def test_every_way_of_ending_is_clean_and_named():
    run(sys.executable, JOBS / "endings.py")


def test_survivors_go_on_in_a_smaller_group():
    run(sys.executable, JOBS / "shrinking.py")


def torchrun(*script):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [*in_private_network(), *launcher, *meeting, *script]


def test_training_under_torchrun_gives_gloos_results(tmp_path):
    run(*torchrun(JOBS / "training.py", tmp_path))


def example_in(name, heading=""):
    """A page's first code after that heading, and what it shows as printed."""
    page = (Path(__file__).parents[3] / "docs" / name).read_text()
    page = page[page.index(f"# {heading}") :]
    return (page.split(f"```{kind}\n")[1].split("```")[0] for kind in ("python", "text"))


def test_the_manuals_survivors_print_what_is_shown(tmp_path):
    code, shown = example_in("pytorch.md", "When a rank is lost")
    (tmp_path / "survive.py").write_text(code)
    ranks = 'for rank in 0 1 2; do "$0" survive.py $rank & done; wait'
    run("env", "-C", tmp_path, "sh", "-c", ranks, sys.executable, expected=shown)


@pytest.mark.parametrize("name", ["pytorch.md", "guides/move-a-ddp-script.md"])
def test_the_manuals_example_prints_what_is_shown(name, tmp_path):
    code, shown = example_in(name)
    # A build's folder has no entry points.
    (tmp_path / "train.py").write_text(
        code.replace("import torch\n", "import torch, rondo.torch\n")
    )
    run(*torchrun(tmp_path / "train.py"), expected=shown)
