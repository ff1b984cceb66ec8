"""Prints the first events of a stream, as httpx-sse and websockets give them on their default settings."""
import json
import sys
from itertools import islice

import httpx
from httpx_sse import connect_sse
from websockets.sync.client import connect

url, count = sys.argv[1], int(sys.argv[2])
with httpx.Client() as client, connect_sse(client, "GET", url) as source:
    by_sse = [{"event": event.event, "data": event.json()} for event in islice(source.iter_sse(), count)]
with connect(url.replace("http", "ws", 1)) as socket:
    by_websocket = [json.loads(socket.recv()) for _ in range(count)]
print(json.dumps([by_sse, by_websocket]))
