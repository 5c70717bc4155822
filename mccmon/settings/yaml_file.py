"""Reads a settings file with every value as it was typed."""

from pathlib import Path
from typing import Any

import yaml

from mccmon.base.errors import BadInput

_LARGEST = 2**20
_RESOLVED = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    """Leaves `no`, `007` and `1:30` as text. Each setting's own type says what its text means."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _RESOLVED]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f'"{key.value}" appears twice', problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST + 1)
        if len(content) > _LARGEST:
            raise BadInput(f"{path}: a settings file can hold 1 MiB. Is this the right file?")
        document = yaml.load(content, _Loader)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:  # Its own text would quote the line, which may hold a secret.
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        pasted = "\N{NO-BREAK SPACE}".encode() in content
        remedy = " The file holds no-break spaces: type plain ones in their place." * pasted
        raise BadInput(f"{path}{line}: not valid YAML: {error.problem}.{remedy}") from None
    except yaml.YAMLError:
        raise BadInput(f"{path}: not text. Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError):
        raise BadInput(f"{path}: not valid YAML: a value does not fit its `!!` tag.") from None
    except RecursionError:
        raise BadInput(f"{path}: nested too deeply to be settings.") from None
    if not isinstance(document, dict | None) or not all(isinstance(key, str) for key in document or ()):
        raise BadInput(f"{path}: settings are keys with values, such as `tasks:`.")
    return document or {}
