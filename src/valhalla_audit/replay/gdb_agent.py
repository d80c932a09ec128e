"""Runs inside gdb, under gdb's own Python, and does as `debugger.py` asks: one line of JSON each way.

It may import only the standard library.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import Any

import gdb  # type: ignore[import-untyped]

_SETTINGS = (
    "set confirm off",
    "set pagination off",
    "set breakpoint always-inserted on",
    "set stop-on-solib-events 1",
    "set backtrace past-main on",
    "set print frame-arguments none",
    "unset environment LINES",
    "unset environment COLUMNS",
    "handle all nostop noprint pass",
    "handle SIGINT nostop noprint pass",
    "catch exec",
)


class Agent:
    def __init__(self) -> None:
        self.breakpoints: dict[int, Any] = {}
        self.started = False
        self.replaced = False
        self.hit = False
        gdb.events.clear_objfiles.connect(self._on_exec)
        gdb.events.stop.connect(self._on_stop)
        for setting in _SETTINGS:
            gdb.execute(setting, to_string=True)

    def resume(self) -> object:
        self.hit = False
        gdb.execute("continue" if self.started else "run", to_string=True)
        self.started = True
        process = gdb.selected_inferior().pid
        if not process:
            code, signal = gdb.convenience_variable("_exitcode"), gdb.convenience_variable("_exitsignal")
            return {"type": "Exit", "status": -int(signal) if code is None else int(code)}
        frame = gdb.newest_frame()
        if self.hit:
            thread = gdb.selected_thread().num
            return {"type": "Hit", "address": frame.pc(), "thread": thread, "stack_pointer": self.registers("sp")[0]}
        with suppress(OSError):  # gdb looks for a library with a relative path in its own folder, not the program's
            os.chdir(f"/proc/{process}/cwd")
        replaced, self.replaced = self.replaced, False
        return {"type": "Loaded", "process": process, "replaced": replaced}

    def watch(self, *addresses: int) -> None:
        for address in addresses:
            self.breakpoints[address] = gdb.Breakpoint(f"*{address:#x}", internal=True)

    def unwatch(self, *addresses: int) -> None:
        for address in self.breakpoints.keys() & addresses:
            self.breakpoints.pop(address).delete()

    def stack(self, depth: int) -> list[int]:
        addresses: list[int] = []
        frame = gdb.newest_frame()
        try:
            while frame and len(addresses) < depth:
                if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                    addresses.append(frame.pc())
                frame = frame.older()
        except gdb.error:
            pass  # a frame that cannot be unwound ends the stack
        return addresses

    def registers(self, *names: str) -> list[int]:
        return [int(gdb.newest_frame().read_register(name)) % 2**64 for name in names]

    def word(self, address: int) -> int:
        try:
            return int.from_bytes(gdb.selected_inferior().read_memory(address, 8).tobytes(), "little")
        except gdb.MemoryError:
            return 0

    def _on_exec(self, _: object) -> None:
        # Else gdb would write the old program's breakpoints into the new one.
        self.unwatch(*self.breakpoints)
        self.replaced = True

    def _on_stop(self, event: object) -> None:
        self.hit = any(point in self.breakpoints.values() for point in getattr(event, "breakpoints", ()))


def serve() -> None:
    reading, writing = map(int, os.environ["VALHALLA_GDB_PIPES"].split())
    os.set_inheritable(reading, False)
    os.set_inheritable(writing, False)
    gdb.execute("unset environment VALHALLA_GDB_PIPES")
    agent = Agent()
    with os.fdopen(reading) as requests, os.fdopen(writing, "w", buffering=1) as answers:
        for request in requests:
            method, *arguments = json.loads(request)
            try:
                answer = {"value": getattr(agent, method)(*arguments)}
            except gdb.error as error:
                answer = {"error": str(error)}
            print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    serve()
