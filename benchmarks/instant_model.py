"""`instant_model.py server PORT` answers every completion at once, and `client PORT` is a bare client of it."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

INPUTS = int(os.environ.get("BENCH_INPUTS", 200_000))
_CONCURRENCY = 4
_ANSWER = b'{"choices": [{"message": {"content": "Billing"}}], "usage": {"prompt_tokens": 90, "completion_tokens": 2}}'
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
    len(_ANSWER),
    _ANSWER,
)


def text(number: int) -> str:
    return f"Ticket {number}. " + "The invoice of last month was charged twice and nobody has answered. " * 5


async def _serve(port: int) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                writer.write(_RESPONSE)

    await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()


def _bare_client(port: int) -> None:
    """The same calls by the same library, with nothing kept."""
    import httpx

    def work(first: int) -> None:
        for number in range(first, INPUTS, _CONCURRENCY):
            messages = [{"role": "user", "content": text(number)}]
            request = {"model": "m", "messages": messages, "temperature": 0, "max_tokens": 1024}
            assert client.post(url, json=request).json()["choices"][0]["message"]["content"]

    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    with httpx.Client() as client, ThreadPoolExecutor(_CONCURRENCY) as pool:
        list(pool.map(work, range(_CONCURRENCY)))


if __name__ == "__main__":
    role, port = sys.argv[1], int(sys.argv[2])
    asyncio.run(_serve(port)) if role == "server" else _bare_client(port)
