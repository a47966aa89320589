"""Records a release's fixtures: python -m tests.releases.record NAME SOURCE_DIRECTORY

SOURCE_DIRECTORY is a checkout of the release, and the output goes to tests/releases/NAME. A worker
that is killed in mid-transaction makes the recording time out: delete the output and run it again.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tests
from tests.releases.file_fixture import record_files
from tests.releases.kafka_fixture import record_kafka
from tests.support.broker import Broker

PACKAGES = ("stream_bandit", "stream_bandit_connectors")


def select_release(source_directory, working_directory):
    """Make this process and its subprocesses import the release in `source_directory`."""
    import_paths = [str(source_directory), str(source_directory / "connectors")]
    tests.__path__ = list(tests.__path__)  # Exclude the release's own tests from the namespace.
    sys.path[:0] = import_paths
    os.environ["PYTHONPATH"] = os.pathsep.join(import_paths)
    for package in PACKAGES:
        command = [sys.executable, "-c", f"import {package}; print({package}.__file__)"]
        subprocess_path = subprocess.check_output(command, cwd=working_directory, text=True).strip()
        for path in (__import__(package).__file__, subprocess_path):
            assert Path(path).is_relative_to(source_directory), f"{package} comes from {path}"


@contextlib.contextmanager
def create_temporary_directory():
    """The state stores this path, so it ignores TMPDIR, which may hold a user name."""
    with tempfile.TemporaryDirectory(prefix="stream-bandit-", dir="/tmp") as directory_name:
        yield Path(directory_name)


def record_release(release_directory, source_directory):
    release_directory.mkdir()
    with create_temporary_directory() as directory:
        select_release(source_directory, directory)
        record_files(release_directory, directory)

    # This imports stream_bandit, so it must follow select_release.
    from tests.releases.object_fixtures import record_objects

    record_objects(release_directory)
    with create_temporary_directory() as directory:
        broker = Broker(directory)
        try:
            record_kafka(release_directory, broker, directory)
        finally:
            broker.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("source_directory", type=Path)
    arguments = parser.parse_args()
    record_release(Path(__file__).parent / arguments.name, arguments.source_directory.resolve())
