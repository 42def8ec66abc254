import pytest

from tinygrad_vn.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Standard output of a command that must succeed."""

    def run(*arguments):
        assert main(list(map(str, arguments))) == 0, capsys.readouterr().err
        return capsys.readouterr().out.removeprefix("\ufeff")

    return run


@pytest.fixture
def fail(capsys):
    """Standard error of a command that must fail."""

    def fail(*arguments):
        assert main(list(map(str, arguments))) == 1
        return capsys.readouterr().err

    return fail
