import os
import subprocess
import sys
import zipfile

from tests.support.processes import ROOT, run_command


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build_command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        ROOT,
    ]
    subprocess.run(build_command, check=True, capture_output=True)
    site_directory = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory)
    assert (site_directory / "stream_bandit_connectors/http/page/uplot/uPlot.iife.min.js").is_file()

    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site_directory)}}
    result = run_command("run", "--input", "-", input='{"arm": "a", "reward": 1}', **options)
    assert '"type":"choice"' in result.stdout, result.stderr
    assert list(site_directory.rglob("*.nbi")), (
        "no numba cache in the wheel's directory, so other code ran"
    )
