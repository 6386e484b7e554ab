"""Plain data back to YAML text that reads as the same data."""

from collections.abc import Mapping
from typing import Any

import yaml

from .problems import PipelineError
from .shapes import free_value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if any(mark in text for mark in "\x85\u2028\u2029\ufeff"):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif not isinstance(free_value(text), str) or text[:1] in "“”‘’" or not text.isprintable():
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _text)
_Dumper.add_multi_representer(str, _text)
_Dumper.add_representer(tuple, _Dumper.represent_list)


def to_yaml(config: Mapping[str, Any]) -> str:
    try:
        return yaml.dump({"pipeline": dict(config)}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    except yaml.representer.RepresenterError as error:
        kind = type(error.args[1]).__name__
        raise PipelineError.of(f"a {kind} cannot be written as YAML. Give it to the run in `inputs` instead.") from None
