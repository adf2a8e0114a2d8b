"""The page's script, styles and libraries, put together with no build step."""

import posixpath
import re
from importlib.resources import files

# In the order of the cascade.
STYLES = ("base", "parts", "findings", "timeline", "trial", "profile", "analysis", "print")
LIBRARY_SCRIPT = "vendor/uplot/uPlot.iife.min.js"
LIBRARY_STYLE = "vendor/uplot/uPlot.min.css"
LIBRARY_LICENCE = "vendor/uplot/LICENSE"

# The only forms of import and export that the page's modules may use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(\.[\w./]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) (\w+))", re.MULTILINE)


def asset(path: str) -> str:
    found = files("otel_tune.report") / "page"
    for name in path.split("/"):
        found /= name
    return found.read_text(encoding="utf-8")


def style() -> str:
    return "\n".join(map(asset, [LIBRARY_STYLE, *(f"styles/{name}.css" for name in STYLES)]))


def script(entry: str) -> str:
    """A module after all that it imports, as one script. Their exports end up in `modules`."""
    wrapped: dict[str, str] = {}

    def include(path: str) -> str:
        def link(found: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), found[2]))
            return f"const {found[1]} = {include(other)};"

        exports = f'modules["{path}"]'
        if path not in wrapped:
            source = _IMPORT.sub(link, asset(path))
            names = ", ".join(name for _, name in _EXPORT.findall(source))
            body = _EXPORT.sub(r"\1", source)
            # A block gives each module a scope of its own.
            wrapped[path] = f"{{\n{body}{exports} = {{ {names} }};\n}}\n"
        return exports

    include(entry)
    return "".join(["const modules = {};\n", *wrapped.values()])
