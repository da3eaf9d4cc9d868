"""Defers Ctrl-C and termination signals while a move that already ran is stored."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Raise the first KeyboardInterrupt when the block ends, and a second one at once.

    Use it only while the arm is at rest.
    """
    is_pending = False

    def handle_signal(*_: object) -> None:
        nonlocal is_pending
        if is_pending:
            raise KeyboardInterrupt
        is_pending = True

    # Only the main thread receives signals.
    candidates = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    numbers = [number for number in candidates if signal.getsignal(number) is signal.default_int_handler]
    try:
        for number in numbers:
            signal.signal(number, handle_signal)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
        if is_pending:
            raise KeyboardInterrupt
