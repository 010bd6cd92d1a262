"""Listening on a port, and running an app there."""

import errno
import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from jnovelty.core.errors import InputError

LOOPBACK = "127.0.0.1"
_BACKLOG = 2_048  # connections that may wait to be accepted
_GRACE = 60  # seconds for the requests that are under way when it stops
# A load balancer that reuses a connection just as we close it answers 502, so it must close first.
# By default AWS's and nginx wait 60 seconds, Google Cloud's 600, and Envoy 3,600.
_KEEP_ALIVE = 3_620


def is_loopback(host: str) -> bool:
    """Tell whether only this machine can reach the address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(port: int = 0, host: str = LOOPBACK) -> socket.socket:
    """Open a listening socket. Port 0 is any free one.

    Call it before the slow work, so that a taken port is reported early.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise InputError(
                f"cannot listen on {host!r}. Give an address of this machine"
            ) from None
        problem = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        raise InputError(f"port {port} {problem}. Choose another with --port") from None
    # Else an answer's body waits 40 ms for the acknowledgement of its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def running(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    """Serve the app during a `with` block, and give its address.

    The server runs in a thread, so that signals stay with the caller.
    """
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,  # an address may hold a token
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    host, port = listener.getsockname()[:2]
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()
        listener.close()
