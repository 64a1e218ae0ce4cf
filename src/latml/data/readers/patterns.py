"""The pattern language of file names and dataset paths."""

import re
from dataclasses import dataclass
from functools import cached_property

from latml.data.ensemble import GREEK
from latml.data.readers.labels import CONFIG_NAMES
from latml.errors import LatmlError

PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)(:d)?\}")
_TOKEN = re.compile(r"(\{[^\W\d]\w*(?::d)?\}|\*\*/|\*|\?)")
_WILDCARDS = {"**/": "(?:[^/]+/)*{0}", "*": "[^/]*{0}", "?": "[^/]"}
_BETWEEN_NUMBERS = "(?:(?<![0-9])|(?![0-9]))"


def dimension(name: str) -> str:
    """The dimension that a user's name stands for."""
    if name in CONFIG_NAMES:
        return "config"
    return "source" if name == "source_id" else GREEK.get(name, name)


def placeholders(text: str) -> list[str]:
    """The dimensions that the placeholders of `text` name."""
    return list(dict.fromkeys(dimension(name) for name, _ in PLACEHOLDER.findall(text)))


@dataclass(frozen=True)
class Pattern:
    """Text with `{name}` for a label, `{name:d}` for a whole number, and `*`, `**/` and `?`.

    A label holds no "/" and never ends within a number.

    >>> Pattern("run/{config}/src{source}.h5").match("run/1020/src12.h5")
    {'config': '1020', 'source': '12'}
    """

    text: str

    def __post_init__(self) -> None:
        if set("{}") & set(PLACEHOLDER.sub("", self.text)):
            raise LatmlError(f"in {self.text!r}, a placeholder is written {{name}} or {{name:d}}")

    @cached_property
    def literal(self) -> bool:
        """Whether the pattern matches only itself."""
        return _TOKEN.search(self.text) is None

    @cached_property
    def segments(self) -> list["Pattern"]:
        """The patterns between slashes."""
        return [Pattern(part) for part in self.text.split("/")]

    def fits(self, text: str) -> bool:
        """Whether `text` matches in any way."""
        return self._readings[-1][0].fullmatch(text) is not None

    def match(self, text: str) -> dict[str, str] | None:
        """The labels in `text`, or None. Text that can be read in two ways is refused."""
        for shortest, longest in self._readings:
            if found := shortest.fullmatch(text):
                labels, other = found.groupdict(), (longest.fullmatch(text) or found).groupdict()
                if labels != other:
                    raise LatmlError(
                        f"{self.text!r} matches {text!r} as {labels} and as {other}; spell out "
                        "more of the name, or write {name:d} for a number"
                    )
                return labels
        return None

    def without_labels(self, text: str) -> str:
        """`text`, which matches, with its labels cut out."""
        found = next(m for regex, _ in self._readings if (m := regex.fullmatch(text)))
        for name in reversed(found.groupdict()):
            text = text[: found.start(name)] + text[found.end(name) :]
        return text

    def glob(self) -> str:
        """The shell pattern that finds all matches, and perhaps more."""
        parts = _TOKEN.split(self.text)
        parts[::2] = [part.replace("[", "[[]") for part in parts[::2]]
        return PLACEHOLDER.sub("?*", "".join(parts))

    @cached_property
    def _readings(self) -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
        # A configuration is a bare number wherever that fits, and else a label such as "cfg10".
        configs = ["[0-9]+", "[^/]*{0}[0-9]+"] if "config" in placeholders(self.text) else [""]
        return [(self._regex(config, "?"), self._regex(config, "")) for config in configs]

    def _regex(self, config: str, lazy: str) -> re.Pattern[str]:
        parts, seen = _TOKEN.split(self.text), set()
        parts[::2] = map(re.escape, parts[::2])
        for i in range(1, len(parts), 2):
            if (found := PLACEHOLDER.fullmatch(parts[i])) is None:
                parts[i] = _WILDCARDS[parts[i]].format(lazy)
            elif (name := dimension(found[1])) in seen:
                parts[i] = f"(?P={name})"
            else:
                seen.add(name)
                body = config if name == "config" else "[^/]+{0}"
                body = ("[+-]?[0-9]+" if found[2] else body).format(lazy)
                parts[i] = f"{_BETWEEN_NUMBERS}(?P<{name}>{body}){_BETWEEN_NUMBERS}"
        return re.compile("".join(parts), re.DOTALL)
