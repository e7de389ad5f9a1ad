"""A proxy on loopback that forwards nothing, and writes down what it was asked for."""

import socket
import sys

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("listening", flush=True)
    while True:
        connection, _ = server.accept()
        with connection:
            print(connection.recv(4096).partition(b"\r\n")[0].decode(errors="replace"), flush=True)
            connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
