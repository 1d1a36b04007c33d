"""The server's memory under eight uploads of 256 megapixels at once: `huge_uploads.py MODEL`."""

import io
import json
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from measure import memory_of
from PIL import Image

from whosthat.system import listen

SIDE = 16_000
KINDS = [("RGBA", "PNG"), ("P", "PNG"), ("I;16", "PNG"), ("RGB", "JPEG")]


def huge(mode: str, kind: str) -> bytes:
    image = Image.linear_gradient("L").convert(mode).resize((SIDE, SIDE), Image.Resampling.NEAREST)
    image.save(file := io.BytesIO(), kind, compress_level=1, progressive=True)
    return file.getvalue()


def upload(address: str, content: bytes) -> str:
    try:
        with urllib.request.urlopen(f"{address}/api/identify?seen=0", content) as answer:
            return json.load(answer)["guesses"][0]["label"]
    except urllib.error.HTTPError as refusal:
        return refusal.read().decode()


if __name__ == "__main__":
    files = [huge(*kind) for kind in KINDS] * 2
    with listen("127.0.0.1", 0) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("whosthat"), "serve", "--model", sys.argv[1]]
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        with ThreadPoolExecutor(len(files)) as pool:
            jobs, peak = [pool.submit(upload, f"http://127.0.0.1:{port}", f) for f in files], 0
            while not all(job.done() for job in jobs):
                peak = max(peak, memory_of(psutil.Process(server.pid)))
                time.sleep(0.1)
        server.terminate()
    print([job.result() for job in jobs], f"peak {peak / 1e6:.0f} MB")
