"""What runs inside the sandbox. It shares its process with the code, so nothing that it sends out is trusted."""

import os
import resource
import runpy
import shutil
import sys
import tarfile
import traceback

# Under a name of their own, since Python may be installed anywhere.
GIVEN = "/.sandbox/given"
WORK = "/.sandbox/workspace"
MEMORY_EXIT = 86


def main(memory: int, results: int) -> None:
    os.write(results, b"!")  # Isolation worked, so any failure from here on is the code's.
    shutil.copytree(f"{GIVEN}/files", WORK, dirs_exist_ok=True)
    os.chdir(WORK)
    for limit, most in ((resource.RLIMIT_AS, memory), (resource.RLIMIT_NOFILE, 256), (resource.RLIMIT_CORE, 0)):
        resource.setrlimit(limit, (most, most))
    try:
        runpy.run_path(f"{GIVEN}/script.py", run_name="__main__")
    except MemoryError:
        os._exit(MEMORY_EXIT)
    except SystemExit as ending:
        if ending.code:
            raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != f"{GIVEN}/script.py":
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames, limit=8)
        os._exit(1)
    with os.fdopen(results, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        archive.add(WORK, ".")
    os._exit(0)  # Without waiting for threads that the code left running.


if __name__ == "__main__":
    sys.path[:0] = sys.argv[3:]
    main(int(sys.argv[1]), int(sys.argv[2]))
