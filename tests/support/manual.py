"""Runs the shell commands of a page of the manual."""

import json
import os
import re
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path

from rowcall.scaffold.template import template_root
from tests.support import forks

_CLIENT = f"""#!{sys.executable} -IS
import json, os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.connect(sys.argv[0] + ".socket")
server.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
status, stdout, stderr = json.load(server.makefile())
sys.stdout.write(stdout)
sys.stderr.write(stderr)
sys.exit(status)
"""


class _RunAsFork(socketserver.StreamRequestHandler):
    def handle(self):
        arguments, folder, environment = json.loads(self.rfile.readline())
        done = forks.python("-m", "rowcall", *arguments, cwd=folder, **environment)
        self.wfile.write(json.dumps([done.returncode, done.stdout, done.stderr]).encode())


@contextmanager
def _forked_rowcall():
    """Gives a folder with a command `rowcall` that asks this process for a fork."""
    with (
        tempfile.TemporaryDirectory(prefix="rowcall-bin-") as folder,
        socketserver.UnixStreamServer(f"{folder}/rowcall.socket", _RunAsFork) as server,
    ):
        Path(folder, "rowcall").write_text(_CLIENT)
        Path(folder, "rowcall").chmod(0o700)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield folder
        finally:
            server.shutdown()


def run_page(name, folder, *, as_installed=False, **variables):
    """With `as_installed`, each `rowcall` is a new process of the installed command, and not a fork."""
    script = "".join(re.findall(r"```sh\n(.*?)```", (template_root() / "docs" / name).read_text(), re.DOTALL))
    installed = str(Path(sys.executable).parent)
    with nullcontext(installed) if as_installed else _forked_rowcall() as first:
        environment = os.environ | variables | {"PATH": os.pathsep.join([first, installed, os.environ["PATH"]])}
        done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
