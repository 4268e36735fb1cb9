import subprocess
import sys
import zipfile

from tests.support import ROOT, Dev


def test_a_wheel_holds_the_whole_package_and_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    files = [path for path in (ROOT / "perdure").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= packed

    (tmp_path / "site/perdure/examples/support/knowledge/customer/mark.md").write_text(
        "# Knives\n\nThe warranty on a chef's knife lasts ten years, says the copy from the wheel."
    )
    with Dev(None, tmp_path / "data", PYTHONPATH=str(tmp_path / "site"), PYTHONSAFEPATH="1") as dev:
        assert "from the wheel" in dev.say("c", "How long is the warranty on a chef's knife?")["reply"]["content"]
