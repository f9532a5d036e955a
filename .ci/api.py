"""Lists the public API, which `docs/api.txt` must equal: Rust, the command and Python.

Usage: api.py RUSTDOC_FOLDER LARMOR
"""

import ast
import html
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "python" / "larmor"

# Of the traits that the compiler implements, only these are promised.
AUTO_TRAITS = re.compile(r" (Send|Sync) for ")

BASES = {"Operator", "_Transform", "_Layer"}

# Another crate's type, whose listing follows that crate's version.
FOREIGN = {"Complex"}


def plain(markup: str) -> str:
    text = html.unescape(
        re.sub(r"<[^>]*>", "", markup.replace("<div", " <div").replace("</div>", " "))
    )
    text = re.sub(r"Show \d+ \w+|// .*|[ⓘ§]", "", text)
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")").rstrip(",")


def rust(folder: Path) -> Iterator[str]:
    index = (folder / "all.html").read_text(encoding="utf-8")
    pages = re.findall(r'<li><a href="([^"#]+\.html)">([^<]+)', index)
    for page, name in sorted(pages, key=lambda found: found[1]):
        if name in FOREIGN:
            continue
        text = (folder / page).read_text(encoding="utf-8")
        declaration = re.findall(
            r'<pre class="rust item-decl">(.*?)</pre>', text, re.DOTALL
        )
        yield f"{name}: {plain(declaration[0])}"
        for title, part in re.findall(
            r'<h2 id="([\w-]+)"(.*?)(?=<h2 id="[\w-]+" class=|$)', text, re.DOTALL
        ):
            level = "h4" if title == "implementations" else "h3"
            headers = re.findall(
                rf'<{level} class="code-header">(.*?)</{level}>', part, re.DOTALL
            )
            lines = sorted(
                f"    {plain(h)}" for h in headers if "StructuralPartialEq" not in h
            )
            if title in ("implementations", "trait-implementations"):
                yield from lines
            elif title == "synthetic-implementations":
                yield from filter(AUTO_TRAITS.search, lines)


def command(larmor: str) -> Iterator[str]:
    def usage(*words: str) -> str:
        return subprocess.check_output([larmor, *words, "-h"], text=True)

    names = re.findall(
        r"^  ([a-z]+)  ", usage().split("Commands:")[1].split("\n\n")[0], re.MULTILINE
    )
    for name in sorted(set(names) - {"help"}):
        yield f"larmor {name}"
        flags = re.findall(
            r"^ {2,6}((?:-\w, )?--[\w-]+(?: <\S+>)?|[<\[][A-Z_]+\S+)",
            usage(name),
            re.MULTILINE,
        )
        yield from sorted(f"    {flag}" for flag in flags)


def definitions(body: list[ast.stmt], indent: str) -> Iterator[str]:
    for node in body:
        if not isinstance(node, ast.ClassDef | ast.FunctionDef):
            continue
        if re.match(r"_[^_]", node.name) and node.name not in BASES:
            continue
        if isinstance(node, ast.FunctionDef):
            yield f"{indent}def {node.name}({ast.unparse(node.args)})"
        else:
            yield f"{indent}class {node.name}({', '.join(map(ast.unparse, node.bases))})"
            yield from definitions(node.body, indent + "    ")


def body(path: Path) -> list[ast.stmt]:
    return ast.parse(path.read_text(encoding="utf-8")).body


def exports(package: Path) -> Iterator[ast.stmt]:
    for node in body(package / "__init__.py"):
        if isinstance(node, ast.ImportFrom) and node.module not in (None, "_core"):
            # Base classes have some of the methods.
            names = {alias.name for alias in node.names} | BASES
            module = body(package / f"{node.module}.py")
            yield from (own for own in module if getattr(own, "name", "") in names)


def python() -> Iterator[str]:
    yield "import larmor"
    yield from definitions(list(exports(PACKAGE)), "    ")
    for path in sorted(PACKAGE.glob("[a-z]*")):
        if path.is_dir() or path.suffix == ".py":
            yield f"import larmor.{path.stem}"
            nodes = list(exports(path)) if path.is_dir() else body(path)
            yield from definitions(nodes, "    ")


if __name__ == "__main__":
    print(*rust(Path(sys.argv[1])), "", *command(sys.argv[2]), "", *python(), sep="\n")
