import os
import subprocess
import sys
import sysconfig
import zipfile

from tests.prometheus import DEPLOY, output_of
from tests.running import wait_for


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    output_of(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=DEPLOY.parent
    )
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    # -S leaves out the .pth file through which the checkout is installed; the dependencies stay.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    ports = ["--ui", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
    command = [sys.executable, "-S", "-m", "whydrift", "demo", "--rate", "2000", *ports]
    screen = tmp_path / "screen"
    with screen.open("w") as out:
        environment = os.environ | {"PYTHONPATH": path}
        process = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=out)
    try:
        wait_for(lambda: process.poll() is not None or "air_time is" in screen.read_text())
    finally:
        process.terminate()
    assert process.wait(60) == 0
    assert "air_time is" in screen.read_text()
