"""Answers each request on a port of loopback with the number 1, doing as little as it can."""

import socket
import sys

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as stream, stream.makefile("rb") as requests:
            length = 0
            for line in requests:
                if line.lower().startswith(b"content-length:"):
                    length = int(line.split(b":")[1])
                elif line == b"\r\n":
                    requests.read(length)
                    stream.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n1")
                    length = 0
