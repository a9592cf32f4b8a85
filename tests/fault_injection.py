"""A server that runs each requested command in a forked process, with a fault injected at one of its writes.

Forking saves the imports, which take longer than the commands. Requests and responses are lines of JSON.
"""

import importlib
import json
import os
import re
import resource
import signal
import sys
import traceback
from pathlib import Path

from deixis.app import cli

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR


class FaultInjector:
    """An audit hook that counts the writes under `directory`, and injects `fault` at the one with `fault_index`.

    With "full", no file can grow from then on beyond a few bytes of that write. With "kill", the kernel ends the
    process at that byte; at a rename or a link, the process ends just before it.
    """

    def __init__(self, directory, fault, fault_index, event_descriptor):
        self.directory = directory
        self.fault = fault
        self.fault_index = fault_index
        self.event_descriptor = event_descriptor
        self.event_count = 0

    def __call__(self, event, arguments):
        if event == "open" and arguments[2] & WRITE_FLAGS and not isinstance(arguments[0], int):
            kind = "write"
            path = arguments[0]
        elif event == "sqlite3.connect" and not re.search(":memory:|mode=ro", str(arguments[0])):
            kind = "write"
            path = os.fsdecode(arguments[0]).removeprefix("file:")
        elif event in ("os.link", "os.rename"):
            kind = "publish"
            path = arguments[1]
        else:
            return
        path = Path(os.path.realpath(os.fsdecode(path)))
        is_flush = event == "open" and sys._getframe(2).f_code.co_name == "_sync_file"
        if not path.is_relative_to(self.directory) or path.is_dir() or is_flush:
            return
        os.write(self.event_descriptor, f"{kind} {path.relative_to(self.directory)}\n".encode())
        if self.event_count == self.fault_index:
            self.inject_fault(kind, path, is_append=event == "open" and bool(arguments[2] & os.O_APPEND))
        self.event_count += 1

    def inject_fault(self, kind, path, is_append):
        if self.fault == "kill":
            if kind == "publish":
                os.kill(os.getpid(), signal.SIGKILL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        size_limit = 10 + (path.stat().st_size if is_append and path.exists() else 0)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))


@cli.app.command(name="python")
def run_python(source: str):
    """For the writers that only the window calls."""
    exec(source, {})


def run_child(request, event_descriptor):
    directory = Path(request["directory"])
    os.chdir(directory)
    os.environ |= {"DEIXIS_CACHE": str(directory / "cache"), "XDG_CONFIG_HOME": str(directory / "config")}
    sys.addaudithook(FaultInjector(directory, request["fault"], request["fault_index"], event_descriptor))
    sys.argv = ["deixis", *request["arguments"]]
    try:
        cli.main()
    except SystemExit as exit_request:
        if isinstance(exit_request.code, str):
            print(exit_request.code, file=sys.stderr)
            return 1
        return exit_request.code or 0
    except BaseException:
        traceback.print_exc()
        return 70
    return 0


def handle_request(request):
    for module_name in request["imports"]:
        importlib.import_module(module_name)
    error_reader, error_writer = os.pipe()  # The size limit would apply to a file.
    event_reader, event_writer = os.pipe()
    if (process_id := os.fork()) == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        os.dup2(error_writer, sys.stderr.fileno())
        os._exit(run_child(request, event_writer))
    os.close(error_writer)
    os.close(event_writer)
    with os.fdopen(error_reader) as error_stream, os.fdopen(event_reader) as event_stream:
        response = {"stderr": error_stream.read(), "events": event_stream.read().splitlines()}
    return response | {"exit_code": os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(handle_request(json.loads(line))), flush=True)
