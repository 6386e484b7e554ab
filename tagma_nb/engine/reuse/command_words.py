"""The files and environment variables that the words of a command name."""

import contextlib
import glob
import os
import re
import shlex
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import cast

from .path_texts import could_be_path, looks_like_path

DIFFERS_BY_SHELL = frozenset({"PWD", "OLDPWD", "SHLVL", "_", "PATH", "RANDOM", "PPID"})
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::?-([^}]*))?\}|\$\{?([A-Za-z_]\w*)")
_WORD = re.compile(r"""(?:[^\s;&|<>()`'"\\]|\\.|'[^']*'|"(?:\\.|[^"\\])*")+|>>|[>|;&\n]""")
_INSIDE_WORD = re.compile(r"[\w~./@+*-]+")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)")
_INTERPRETER = re.compile(r"(^|/)(python[\d.]*|(ba|z|da)?sh|Rscript|node|julia|perl|ruby|awk|source|\.)$")
_KEYWORDS = frozenset({"do", "then", "else", "if", "while", "until", "!", "{", "time", "export", "env"})
_READ_NO_FILE = frozenset({"echo", "printf", "exit", "sleep", "true", "false", "mkdir", "rmdir"})
_ONLY_WRITE = frozenset({"rm", "touch", "tee"})
_MAX_WORDS = 2000


@dataclass
class CommandWords:
    """The paths are absolute, and most of them do not exist."""

    paths: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    """Those of `paths` that it runs."""
    patterns: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    """After `>`, or given to a program that does not read them."""
    appended: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Its own, and each that it changes to."""

    def add(self, name: str, *, is_script: bool) -> None:
        as_pattern = re.sub(r"\{[^{}]*(,|\.\.)[^{}]*\}", "*", name)
        for folder in self.folders:
            if re.search(r"[*?]|\[.+\]", as_pattern) and not re.search(r"\s", name):
                self.patterns.append(os.path.normpath(os.path.join(glob.escape(folder), as_pattern)))
            else:
                self.paths.append(os.path.normpath(os.path.join(folder, name)))
                if is_script:
                    self.scripts.append(self.paths[-1])


def named_by(command: str, cwd: str, env: Mapping[str, str]) -> CommandWords:
    """This errs on the side of naming too much: a word counts wherever it is, also inside quoted code."""
    named = CommandWords(folders=[cwd], variables=[braced or bare for braced, _, bare in _VARIABLE.findall(command)])
    values = ChainMap({"PWD": cwd}, cast(dict[str, str], env))
    passes_text_on = any(each in command for each in ("$(", "`", "<", "xargs"))
    program, before, has_script = "", "", False
    for written in _WORD.findall(command)[:_MAX_WORDS]:
        word = _expanded(written, values)
        if written in (";", "&", "|", "\n") or (not program and word in _KEYWORDS):
            program, has_script = "", False
        elif before == "for":
            values[word] = "*"
        elif before == "cd":
            named.folders.append(os.path.join(named.folders[-1], word))
        elif before in (">", ">>") or (program in _ONLY_WRITE and not word.startswith("-") and word not in (">", ">>")):
            is_appended = before == ">>" or (program == "tee" and " -a " in command)
            (named.appended if is_appended else named.written).append(
                os.path.normpath(os.path.join(named.folders[-1], word))
            )
        elif not program and (assignment := _ASSIGNMENT.fullmatch(word)):
            values[assignment[1]] = assignment[2]
            named.add(assignment[2] or "''", is_script=False)
        elif word not in (">", ">>"):
            is_script = (
                "/" in word
                if not program
                else bool(_INTERPRETER.search(program)) and not (has_script or word.startswith("-"))
            )
            has_script |= is_script and bool(program)
            if is_script or (program and (program not in _READ_NO_FILE or passes_text_on or "*" in word)):
                for name in _names_in(word, is_module=before == "-m"):
                    named.add(name, is_script=is_script)
            if word.isupper() and word.isidentifier():
                named.variables.append(word)
            program = program or word
        before = word
    return named


def _expanded(word: str, values: Mapping[str, str]) -> str:
    if "$" in word:
        word = _VARIABLE.sub(lambda match: values.get(match[1] or match[3]) or match[2] or "", word)
    with contextlib.suppress(ValueError):
        word = "".join(shlex.split(word)[:1]) if re.search(r"""['"\\]""", word) else word
    return os.path.expanduser(word) if word.startswith("~") else word


def _names_in(word: str, *, is_module: bool) -> list[str]:
    if is_module:
        return [word.replace(".", "/") + ".py", word.replace(".", "/")]
    if re.match(r"-\w[^=]+$", word) and looks_like_path(word[2:]):
        return [word[2:]]
    inside = [
        each for each in _INSIDE_WORD.findall(word) if each != word and (looks_like_path(each) or f"={each}" in word)
    ]
    is_whole_a_name = could_be_path(word) and not word.startswith("-") and "://" not in word
    return [word, *inside] if is_whole_a_name else inside


def paths_in_text(text: str, folders: Iterable[str]) -> list[str]:
    """The files that a prompt or a script mentions, and that exist."""
    words = dict.fromkeys(word for each in _INSIDE_WORD.findall(text) if looks_like_path(word := each.rstrip(".")))
    paths = (os.path.normpath(os.path.join(folder, word)) for folder in folders for word in islice(words, _MAX_WORDS))
    return [path for path in paths if os.path.isfile(path)]
