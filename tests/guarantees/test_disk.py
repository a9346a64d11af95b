"""A disk that is full or closed to us, and a kill in the middle of a write, cost no file and leave no litter."""

import os
import signal

import pytest

from graphc_runtime.system.files import check_writable, replacing
from support import jobs
from support.commands import graphc
from support.models import CLASSIFIER, write_blobs, write_spec


@pytest.fixture
def command(tmp_path):
    write_blobs(tmp_path / "blobs.csv")
    spec = write_spec(tmp_path, CLASSIFIER, data={"train": "blobs.csv", "target": "kind"})
    (tmp_path / "out").mkdir()
    command = ["train", str(spec), "-o", str(tmp_path / "out/model")]
    assert graphc(*command).status == 0
    return [*command, "--set", "train.seed=1"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def failure_of(code, **options):
    process = jobs.start(f"from graphc.commands import main\n{code}", **options)
    messages = process.communicate(timeout=240)[1]
    assert process.returncode == 1 and "Traceback" not in messages, messages
    return messages


def test_a_write_that_runs_out_of_room_leaves_the_model_and_its_checkpoint(command, tmp_path):
    before = contents(tmp_path / "out")
    # Python would leave a cut .pyc file behind if it met the limit.
    limit = "import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    assert "cannot write" in failure_of(f"{limit}; main({command})")
    assert contents(tmp_path / "out") == before


def test_an_unwritable_folder_is_refused_before_training(command, tmp_path):
    before = contents(tmp_path / "out")
    (tmp_path / "out").chmod(0o500)
    messages = failure_of(f"main({command})", unprivileged=True)
    assert messages.startswith("error: cannot write") and "Permission denied" in messages
    assert contents(tmp_path / "out") == before


def test_the_next_run_removes_a_killed_writers_draft_but_not_a_live_ones(tmp_path):
    code = f"""
from graphc_runtime.system.files import replacing
with replacing(Path({str(tmp_path / "model")!r})) as file:
    file.write(bytes(100_000))
    file.flush()  # an empty draft may be one whose writer has yet to lock it, so it is left for a minute
    os.kill(os.getpid(), {signal.SIGKILL})"""
    jobs.start(code).communicate(timeout=240)
    (abandoned,) = tmp_path.iterdir()
    with replacing(tmp_path / "other") as file:
        file.write(bytes(100_000))
        file.flush()
        check_writable(tmp_path / "model")
        assert not abandoned.exists()
    assert contents(tmp_path) == {"other": bytes(100_000)}


def test_the_draft_of_a_private_file_is_private(tmp_path):
    (tmp_path / "model").touch(0o600)
    with replacing(tmp_path / "model") as file:
        assert os.fstat(file.fileno()).st_mode & 0o077 == 0
