"""Source that gives a runner, or a script, a second process to run torch's collectives with.

The two meet through a file and talk over loopback. The second is kept for the next call, and ends when the first does.
"""

_SHARED = """\
import datetime, os, pickle, sys
import torch
import torch.distributed as dist


def join(rank, device, folder):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback, NCCL_IB_DISABLE="1")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    patience = datetime.timedelta(seconds=20)
    dist.init_process_group(backend, f"file://{folder}/store", patience, world_size=2, rank=rank)


def outcome(statements, x):
    names = {"dist": dist, "x": x}
    try:
        exec(statements, names)
    except Exception as error:
        return None, error
    return names["out"], None
"""

_SECOND = """
replies = os.fdopen(os.dup(1), "wb", buffering=0)
os.dup2(2, 1)
device = torch.device(sys.argv[1])
pickle.dump("ready", replies)
join(1, device, sys.argv[2])
dist.barrier()
while sys.stdin.buffer.peek(1):
    statements, data, dtype = pickle.load(sys.stdin.buffer)
    x = torch.frombuffer(bytearray(data), dtype=torch.uint8).clone().to(device).view(getattr(torch, dtype))
    pickle.dump(type(outcome(statements, x)[1]).__name__, replies)
os._exit(0)
"""

_FIRST = """
import errno, subprocess, tempfile

exec(SHARED)


class Ranks:
    second = None

    def connect(self, device):
        if self.second:
            return
        if device.type not in ("cpu", "cuda"):
            raise RuntimeError("collectives are probed only on gloo and NCCL")
        if device.type == "cuda" and torch.cuda.device_count() < 2:
            raise RuntimeError("NCCL needs two real cards")
        if not dist.is_available():
            raise RuntimeError("this build has no torch.distributed")
        other = f"cuda:{int(not device.index)}" if device.type == "cuda" else "cpu"
        with tempfile.TemporaryDirectory(prefix="dtypematrix-") as folder:
            command = [sys.executable, "-c", SHARED + SECOND, other, folder]
            second = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            pickle.load(second.stdout)  # However long its import takes, that is not the group's to wait for.
            join(0, device, folder)
            dist.barrier()  # NCCL needs the file until its first collective.
        self.second = second

    def run(self, statements, x, y):
        data = y.view(torch.uint8).cpu().numpy().tobytes()
        pickle.dump((statements, data, str(y.dtype).removeprefix("torch.")), self.second.stdin)
        self.second.stdin.flush()
        out, error = outcome(statements, x)
        # An error of one rank alone is a lost connection, and says nothing of the dtype.
        if not self.second.stdout.peek(1) or pickle.load(self.second.stdout) != type(error).__name__:
            self.second.kill()
            self.second = None
            dist.destroy_process_group()
            raise OSError(errno.ECONNRESET, f"the two ranks did not fare alike: {error}")
        if error:
            raise error
        return out


ranks = Ranks()"""

SOURCE = f"SHARED = '''{_SHARED}'''\nSECOND = '''{_SECOND}'''\n{_FIRST}"
