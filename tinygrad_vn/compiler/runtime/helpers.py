"""The threads that help with shared kernels. A plan runs correctly with or without them."""

import ctypes
import os
import queue
import sys
import threading
import time
from typing import Any

_inboxes: list[queue.SimpleQueue[Any]] = []
if hasattr(os, "register_at_fork"):  # Threads do not live on in a child.
    os.register_at_fork(after_in_child=_inboxes.clear)


def yield_address() -> int:
    """The address of the system's function that offers this core to another thread."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def invite(plan: Any, count: int) -> None:
    """Ask `count` helpers to call `plan.help` for as long as `plan.running` is true."""
    while len(_inboxes) < count:
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            threading.Thread(target=_serve, args=[inbox], name="tinygrad_vn", daemon=True).start()
        except RuntimeError:  # The system allows no more threads.
            break
        _inboxes.append(inbox)
    for number, inbox in enumerate(_inboxes[:count], 1):
        inbox.put((plan, number))


def _serve(inbox: queue.SimpleQueue[Any]) -> None:
    while True:
        _help(*inbox.get())


def _help(plan: Any, number: int) -> None:
    while plan.running:
        plan.help(number)
        if plan.running:
            time.sleep(5e-5)  # It found no work for a while, so it leaves the core to others.
