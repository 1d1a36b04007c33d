"""Eight clients ask `whosthat serve` for a minute. Run it in a finished pipeline's folder.

An answer is wrong if it differs from what the same file gets alone, without a server.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
from forms import FORMS

from whosthat.data.shards import Shards
from whosthat.identify import Identifier
from whosthat.imaging.decode import read_frames

CLIENTS, SECONDS, PORT = 8, 60, 8765


def cases():
    """(body, its declared length, status, guesses)"""
    raw, identifier, rng = Shards(Path("data/raw")), Identifier(), np.random.default_rng(0)
    pictures = [raw.item(row).tobytes() for row in rng.choice(len(raw), 36)]
    alphas = [read_frames(picture, [0])[0].getchannel("A") for picture in pictures]
    good = [form(alpha, rng) for form, alpha in zip(FORMS * 4, alphas, strict=True)] + pictures[:12]
    bad = [b"", b"not a picture", good[0][:400], rng.bytes(10**6)] * 3
    yield from (
        (body, len(body), 200, identifier.identify(body).as_json()["guesses"]) for body in good
    )
    yield from ((body, len(body), 422, []) for body in bad)
    yield b"", 10**9, 413, []


def client(seed, known, deadline):
    rng, outcomes = np.random.default_rng(seed), Counter()
    while time.monotonic() < deadline:
        body, length, status, guesses = known[rng.integers(len(known))]
        connection = HTTPConnection("127.0.0.1", PORT, timeout=30)
        connection.request("POST", "/api/identify", body, {"Content-Length": str(length)})
        response = connection.getresponse()
        found = json.load(response)["guesses"] if response.status == 200 else []
        found = [{key: guess[key] for key in guess if key != "artwork"} for guess in found]
        outcomes[status if (response.status, found) == (status, guesses) else "wrong"] += 1
        connection.close()
    return outcomes


if __name__ == "__main__":
    known = list(cases())
    command = [Path(sys.executable).with_name("whosthat"), "serve", "--port", str(PORT)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        try:
            server.stdout.readline()
            deadline, megabytes = time.monotonic() + SECONDS, []
            clients = [pool.submit(client, seed, known, deadline) for seed in range(CLIENTS)]
            for _ in range(6):
                time.sleep(SECONDS / 6)
                megabytes.append(round(psutil.Process(server.pid).memory_info().rss / 1e6))
            outcomes = sum((future.result() for future in clients), Counter())
            print(f"By status: {dict(outcomes)}; wrong: {outcomes['wrong']}; MB: {megabytes}")
        finally:
            server.terminate()
