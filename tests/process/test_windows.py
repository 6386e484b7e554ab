"""What can be tried of Windows here: its choices, with the flag set and no `sh` on PATH."""

import sys

import pytest

from tagma_nb.process import system


@pytest.fixture(autouse=True)
def windows(monkeypatch, tmp_path):
    monkeypatch.setattr(system, "WINDOWS", True)
    monkeypatch.setenv("PATH", str(tmp_path))


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return str(path)


@pytest.mark.parametrize("value", ['a & del x | "q" %PATH% ^ !x!', "it's\nlong", "", "C:\\data\\"])
@pytest.mark.parametrize("line", ["echo {{inputs.v}}", 'python -c "import sys; print(sys.argv[1])" "{{ inputs.v }}"'])
def test_without_sh_a_value_reaches_its_program_whole(run, line, value):
    assert run({"tasks": [{"id": "a", "command": line}]}, inputs={"v": value})["a"].value == value


def test_without_sh_values_and_shell_syntax_are_refused(run):
    assert "Git for Windows" in run("tasks: [{id: a, command: 'echo {{inputs.v}} > out'}]", inputs={"v": 1}).reason


def test_the_shell_is_gits_and_else_cmd(tmp_path):
    env = {"PATH": str(tmp_path / "Git/cmd")}
    assert system.popen_args(system.shell_argv('echo "a b" & dir', env), env) == '"cmd.exe" /d /s /c "echo "a b" & dir"'
    with pytest.raises(ValueError, match="only the first"):
        system.popen_args(system.shell_argv("one\ntwo", env), env)
    program(tmp_path / "Git/cmd/git")
    shell = program(tmp_path / "Git/bin/sh")
    assert system.shell_argv("x", env) == [shell, "-c", "x"]


def test_a_batch_file_is_given_nothing_that_it_would_run(tmp_path):
    batch = program(tmp_path / "tool.cmd")
    assert system.popen_args([batch, "plain"], {}) == [batch, "plain"]
    assert system.popen_args([sys.executable, "a & b"], {})[1] == "a & b"
    with pytest.raises(ValueError, match="batch file"):
        system.popen_args([batch, "a & b"], {})


def test_text_keeps_its_accents_and_loses_its_carriage_returns(run, monkeypatch):
    monkeypatch.setattr(system, "_CONSOLE_ENCODING", "cp850")
    code = r"import sys; sys.stdout.buffer.write(b'caf\x82\r\n'); print('✓ é', end='\r\n')"
    assert run({"tasks": [{"id": "a", "command": {"argv": [sys.executable, "-c", code]}}]})["a"].value == "café\n✓ é"
