"""Ctrl-C that stops the command even inside compiled code, where Python cannot raise anything."""

import os
import signal
import socket
import threading

import click

_GRACE = 1.0  # seconds for the main thread to notice, so that it can tidy up


def exit_when_interrupted() -> None:
    """Ending at any moment is safe: results and checkpoints are drafted, and then moved in."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    noticed = threading.Event()
    reader, writer = socket.socketpair()

    def handle(*_: object) -> None:
        noticed.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with reader, writer:
            while reader.recv(1)[0] != signal.SIGINT or noticed.wait(_GRACE):
                noticed.clear()
            click.echo("\nInterrupted.", err=True)
            os._exit(1)

    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())  # written to at once, whatever the main thread is doing
    signal.signal(signal.SIGINT, handle)
    threading.Thread(target=watch, daemon=True).start()
