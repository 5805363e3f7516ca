"""Small stores as each release wrote them, which every later release must open.

`python -m tests.service.stored_format` has the real service write `stores/format-N.json.gz` for the current
format. Never rewrite the file of a format that has been released. Keys are kept as JSON rather than as an
RDB file, which only the same or a newer Redis could load. Blobs are kept by their paths in the folder.
"""

import gzip
import json
from pathlib import Path

import redis

from benchmarks.stack import running_stack
from mixwell_worker.store.records import FORMAT
from tests.service.support import ENDLESS, SMALL, WAIT, draws_of, ended, submit

FOLDER = Path(__file__).parent / "stores"
_SHORT = {"chains": 2, "draws": 60, "seed": 1}
_ROWS = [{"y": y, "x": i / 3, "g": "ab"[i % 2]} for i, y in enumerate(SMALL["data"]["y"])]
_REQUESTS = [
    SMALL | {"sampler": _SHORT | {"method": "spectral_rwm", "keep_proposals": True}, "metadata": {"n": 1}},
    {"model": {"formula": "y ~ x + g"}, "data": _ROWS, "sampler": _SHORT},
    {"model": "param x ~ normal(0, 1)\ntarget += log(-1 - x^2)"},
    # Its data is large enough to be a blob.
    SMALL | {"data": {"y": SMALL["data"]["y"] * 60}, "sampler": _SHORT},
]


def _text(content):
    return content.decode("latin-1")


def _dump(client):
    readers = {
        b"string": lambda key: ["SET", key, client.get(key)],
        b"hash": lambda key: ["HSET", key, *(part for item in client.hgetall(key).items() for part in item)],
        b"list": lambda key: ["RPUSH", key, *client.lrange(key, 0, -1)],
        b"set": lambda key: ["SADD", key, *client.smembers(key)],
        b"zset": lambda key: (
            ["ZADD", key]
            + [
                part
                for name, score in client.zrange(key, 0, -1, withscores=True)
                for part in (b"%d" % score, name)
            ]
        ),
    }
    keys = sorted(
        set(client.scan_iter("mixwell:*")) - {b"mixwell:processes", *client.keys("mixwell:celery:*")}
    )
    commands = (readers[client.type(key)](key) for key in keys)
    return [[name, *map(_text, parts)] for name, *parts in commands]


def restore(file, client, folder):
    """Fills an empty database and a folder. Gives what the release that wrote them answered for its jobs."""
    stored = json.loads(gzip.decompress(file.read_bytes()))
    for name, *parts in stored["commands"]:
        client.execute_command(name, *(part.encode("latin-1") for part in parts))
    for name, content in stored.get("blobs", {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode("latin-1"))
    if "blobs" in stored:
        client.hset("mixwell:store", "blob_url", folder.as_uri())
    return stored["answers"]


def main():
    with running_stack() as stack:
        api = stack.client()
        jobs = [ended(api, submit(api, request, headers=WAIT)) for request in _REQUESTS]
        jobs.append(api.post(submit(api, ENDLESS) + "/cancel").json())
        answers = [{"job": job, "draws": job["result"] and draws_of(api, job)} for job in jobs]
        # With the worker stopped, one job stays queued.
        for process in stack.processes("worker", "pool", "child"):
            process.suspend()
        answers.append({"job": api.get(submit(api, SMALL)).json(), "draws": None})
        client = redis.from_url(stack.redis_url)
        client.hdel("mixwell:store", "blob_url")
        folder = stack.settings.data_dir / "blobs"
        blobs = {str(path.relative_to(folder)): _text(path.read_bytes()) for path in folder.glob("*/*/*")}
        commands = [command for command in _dump(client) if command[1] != "mixwell:leases"]
        for process in stack.processes("worker", "pool", "child"):
            process.resume()
    FOLDER.mkdir(exist_ok=True)
    content = json.dumps({"commands": commands, "blobs": blobs, "answers": answers}).encode()
    (FOLDER / f"format-{FORMAT}.json.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main()
