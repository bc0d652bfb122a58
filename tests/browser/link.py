"""A relay in front of a server, which a test can unplug.

A browser's own offline switch leaves open connections alone.
"""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Link(socketserver.ThreadingTCPServer):
    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port = urlsplit(url).port
        self._plugged = True
        self._connections = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.02]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.unplug()
        self.server_close()

    def unplug(self):
        with self._lock:
            self._plugged = False
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def plug(self):
        self._plugged = True

    def verify_request(self, request, _):
        with self._lock:
            self._connections.append(request)
            return self._plugged

    def finish_request(self, near, _):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    (far if source is near else near).sendall(data)
