"""Publishes with pika and Proton, takes each message back with both, and prints what arrived as JSON.

    crossing.py AMQP091_PORT AMQP10_PORT
"""
import json
import sys
import time
import uuid

import pika
from proton import Message, int32, symbol
from proton.utils import BlockingConnection

HOST = "127.0.0.1"
LARGE = bytes(range(256)) * 1500

amqp091_port, amqp10_port = map(int, sys.argv[1:])
channel = pika.BlockingConnection(pika.ConnectionParameters(HOST, amqp091_port)).channel()
channel.confirm_delivery()
connection = BlockingConnection(f"amqp://{HOST}:{amqp10_port}", timeout=30)
seen = {}


def by_pika(queue):
    method, properties, body = channel.basic_get(queue)
    channel.basic_ack(method.delivery_tag)
    return properties, body


def by_proton(queue):
    receiver = connection.create_receiver(queue)
    message = receiver.receive()
    receiver.accept()
    receiver.close()
    return message


for queue in ("a", "b"):
    properties = pika.BasicProperties(
        content_type="text/plain", correlation_id="c1", message_id="m1", timestamp=7, headers={"n": 2**62 + 1, "ok": True}
    )
    channel.basic_publish("", queue, LARGE, properties)
properties, body = by_pika("a")
seen["pika to pika"] = [body == LARGE, properties.timestamp, repr(properties.headers)]
message = by_proton("b")
seen["pika to proton"] = [bytes(message.body) == LARGE, message.content_type, message.correlation_id, message.id]

# The senders stay open, and Proton gives the receiver of a queue the same link name as its sender.
identifier = uuid.UUID(int=5)
for queue in ("c", "d"):
    typed = {"n": int32(5), "s": symbol("x")}
    connection.create_sender(queue).send(Message(body={"t": 21.5}, id=identifier, reply_to="back", properties=typed))
message = by_proton("c")
seen["proton to proton"] = [message.body, message.id == identifier, repr(message.properties)]
properties, body = by_pika("d")
seen["proton to pika"] = [body.decode(), properties.message_id, properties.reply_to, properties.headers]

connection.create_sender("e").send(Message(body=LARGE))
receiver = connection.create_receiver("e")
first = receiver.receive()
receiver.release(delivered=False)
second = receiver.receive()
receiver.reject()
seen["proton, large and released"] = [bytes(second.body) == LARGE, first.delivery_count, second.delivery_count]

# On cancel, pika rejects with requeue whatever it has prefetched.
for number in range(8):
    channel.basic_publish("", "f", str(number))
taken = []
for _ in range(8):
    time.sleep(0.1)
    method, _properties, body = next(channel.consume("f", inactivity_timeout=10))
    channel.basic_ack(method.delivery_tag)
    channel.cancel()
    taken.append(int(body))
seen["pika, one at a time"] = sorted(taken)

connection.close()
channel.connection.close()
print(json.dumps(seen))
