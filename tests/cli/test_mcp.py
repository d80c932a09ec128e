"""`valhalla mcp`, through the SDK's own client."""

import asyncio
import os
import sys

from git_checkout import commit, write
from mcp import Client, StdioServerParameters
from support import files_of, run

TREE = files_of("""
--- lab/__init__.py
import core
def blur(x):
    x.mystery()
    return core.blur(x)
--- core.cu
#include <pybind11/pybind11.h>
__global__ void blur_kernel() {}
void blur() { blur_kernel<<<1, 1>>>(); outside_call(); }
void lose() { void *p = malloc(1); }
PYBIND11_MODULE(core, m) { m.def("blur", &blur); }
--- NOTES.md
`core.cu:2` has `blur_kernel`, and `core.cu:40` has nothing.
--- msgspec.py
raise SystemExit("the checkout was imported")
""")


def session(folder, talk, *options):
    async def main():
        arguments = ["-P", "-m", "valhalla_audit", "mcp", *map(str, options)]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ), cwd=folder)
        async with Client(server) as client:

            async def ask(tool, progress=None, **given):
                result = await client.call_tool(tool, given, progress_callback=progress)
                return "error: " * bool(result.is_error) + result.content[0].text

            await talk(client, ask)

    asyncio.run(main())


def test_each_tool_answers_with_places_and_mistakes_end_nothing(tmp_path):
    commit(tree := tmp_path / "tree", TREE)
    write(
        tmp_path,
        {"secret.md": "`core.cu:99`", "lib/a.h": "int outside_call(void);", "lib/a.c": "int outside_call(void) {}"},
    )
    (tree / "link.md").symlink_to(tmp_path / "secret.md")

    async def talk(client, ask):
        tools = (await client.list_tools()).tools
        assert {each.name for each in tools} == {"trace", "impact", "locate", "findings", "cite"}
        assert all(each.annotations.read_only_hint for each in tools)
        chain = await ask("trace", name="lab.blur")
        assert "core.cu:2" in chain and "stop, dynamic: x.mystery" in chain and "@lib/a.c:1" in chain
        assert "lab/__init__.py:2" in await ask("trace", name="blur_kernel", callers=True)
        assert "no path" in await ask("trace", name="lab.blur", to="lose")
        assert "lab.blur  3 calls away, exact  lab/__init__.py:2" in await ask("impact", targets=["blur_kernel"])
        assert "core.cu:5: binding core.blur -> blur" in await ask("locate", name="core.blur")
        assert "core.cu:4: memory-leak" in await ask("findings", path="core.cu")
        assert await ask("findings", rule="gil-*") == "0 findings"
        assert "absent: core.cu:40" in await ask("cite", document="NOTES.md")
        assert "1 hold" in await ask("cite", text="See `blur_kernel`.")

        assert "did you mean lab.blur" in await ask("trace", name="lab.blurr")
        for tool, given in [
            ("trace", {}),
            ("trace", {"name": "lab.blur", "page": 2}),
            ("trace", {"name": "lab.blur", "callers": True, "to": "lose"}),
            ("impact", {}),
            ("impact", {"targets": [str(tmp_path / "secret.md")]}),
            ("findings", {"path": "[a-Z]"}),
            ("cite", {"document": "../secret.md"}),
            ("cite", {"document": "link.md"}),
        ]:
            answer = await ask(tool, **given)
            assert answer.startswith("error: ") and "fault in Valhalla" not in answer and ":99" not in answer
        assert await ask("trace", name="lab.blur") == chain

    session(tree, talk, "--with", tmp_path / "lib")


def test_edits_are_noticed_and_long_answers_are_paged(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path_factory.mktemp("cold")))
    commit(tmp_path, TREE)
    (tmp_path / "empty").mkdir()
    seen = []

    async def progress(done, total, message):
        seen.append((done, message))

    async def talk(_, ask):
        assert "lab.blur" in await ask("impact", progress, targets=["blur_kernel"])
        assert seen == sorted(seen) and any("calls" in message for _, message in seen)
        write(tmp_path, {"core.cu": TREE["core.cu"].replace("blur_kernel<<<", "blur_kernal<<<")})
        assert "0 public APIs" in await ask("impact", targets=["blur_kernel"])
        assert "lab.blur" in await ask("impact", base="HEAD")
        write(tmp_path, {"empty/many.c": "".join(f"void each{number}(void) {{}}\n" for number in range(50))})
        first, second = [await ask("locate", name="each*", page=page) for page in (1, 2)]
        assert first.endswith("[page 1 of 2]") and "each49" in second and "each49" not in first

    session(tmp_path, talk)


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = run("mcp")
    assert (result.exit_code, "[mcp]" in result.exception.hint) == (3, True)
