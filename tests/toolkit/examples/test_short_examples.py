"""Each short example does what it says."""

import re
import shutil
import subprocess
import sys

from toolkit.examples import custom_step, regression_test, tabular, text


def test_tabular_comes_close_to_the_noise(capsys):
    tabular.main()
    [error] = re.findall(r"Test error: ([\d.]+)", capsys.readouterr().out)
    assert 0.8 * tabular.NOISE < float(error) < 1.3 * tabular.NOISE


def test_text_learns_negation(capsys):
    text.main()
    verdicts = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()[-4:]]
    assert verdicts == ["praise", "complaint", "complaint", "praise"]


def test_custom_step_withstands_perturbed_digits(capsys):
    custom_step.main()
    _, plain, clean, hardened = map(float, re.findall(r"\d\.\d\d", capsys.readouterr().out))
    assert clean > 0.75 and hardened > plain + 0.25


def test_regression_test_names_the_change(capsys):
    regression_test.main()
    report = capsys.readouterr().out
    assert "'loss' first differs at epoch 1" in report and "0.11" in report


def test_regression_test_works_when_copied(tmp_path):
    shutil.copy(regression_test.__file__, tmp_path / "test_model.py")

    def run(*options):
        return subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True)

    for done in run("--update-losses"), run():
        assert "1 passed" in done.stdout, done.stdout
