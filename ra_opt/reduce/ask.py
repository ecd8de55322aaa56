"""llvm-reduce's interestingness test: `ask.py SOCKET CANDIDATE`. It has ra-opt, which is running, decide.

It starts once for each candidate, so it imports next to nothing.
"""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection, open(sys.argv[2], "rb") as candidate:
        connection.connect(sys.argv[1])
        connection.sendall(candidate.read())
        connection.shutdown(socket.SHUT_WR)
        sys.exit(connection.recv(1) != b"y")
