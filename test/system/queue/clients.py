"""Queue clients on Paho, Proton and pika. Each prints one JSON line for each event, and outlives a restart.

    clients.py ROLE PORT NAME [ARGUMENT]
"""
import json
import sys
import time

import paho.mqtt.client as mqtt
import pika
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from proton.handlers import MessagingHandler
from proton.reactor import Container, LinkOption

HOST = "127.0.0.1"
QUEUE = "$queue/tasks/orders"
RETRY_SECONDS = 0.2


def report(event, **fields):
    print(json.dumps({"event": event, **fields}), flush=True)


def received(body):
    report("received", order=json.loads(bytes(body))["order_id"])


def user_property(packet_type, name, value):
    properties = Properties(packet_type)
    properties.UserProperty = (name, value)
    return properties


def paho_client(name):
    # Paho 2 asks which style of callbacks its caller uses.
    style = [mqtt.CallbackAPIVersion.VERSION1] if hasattr(mqtt, "CallbackAPIVersion") else []
    client = mqtt.Client(*style, client_id=name, protocol=mqtt.MQTTv5)
    client.reconnect_delay_set(RETRY_SECONDS, RETRY_SECONDS)
    return client


def publisher(port, name, count):
    client = paho_client(name)
    client.connect(HOST, port)
    client.loop_start()
    key = user_property(PacketTypes.PUBLISH, "partition-key", name)
    for number in range(1, int(count) + 1):
        order = f"{name}-{number}"
        sent = client.publish(QUEUE, json.dumps({"order_id": order}), qos=1, properties=key)
        # With the connection down, Paho keeps the message and sends it later, but wait_for_publish would throw.
        sent.rc = mqtt.MQTT_ERR_SUCCESS
        sent.wait_for_publish()
        report("confirmed", order=order)
        time.sleep(0.05)
    client.disconnect()


def validator(port, name):
    client = paho_client(name)
    group = user_property(PacketTypes.SUBSCRIBE, "consumer-group", "order-validators")
    client.on_connect = lambda *_: client.subscribe(QUEUE, qos=1, properties=group)
    client.on_subscribe = lambda *_: report("ready")
    client.on_message = lambda _client, _data, message: received(message.payload)
    client.connect(HOST, port)
    client.loop_forever()


class Group(LinkOption):
    def apply(self, link):
        link.properties = {"consumer-group": "order-fulfillment"}


class Fulfiller(MessagingHandler):
    def __init__(self, port):
        super().__init__(prefetch=10, auto_accept=False)
        self.url = f"amqp://{HOST}:{port}"

    def on_start(self, event):
        event.container.create_receiver(event.container.connect(self.url), QUEUE, options=Group())

    def on_link_opened(self, _event):
        report("ready")

    def on_message(self, event):
        received(event.message.body)
        self.accept(event.delivery)


def fulfiller(port, name):
    container = Container(Fulfiller(port))
    container.container_id = name
    container.run()


def shipper(port, name):
    def ship(channel, method, _properties, body):
        received(body)
        channel.basic_ack(method.delivery_tag)

    while True:
        try:
            channel = pika.BlockingConnection(pika.ConnectionParameters(HOST, port)).channel()
            channel.basic_qos(prefetch_count=10)
            channel.basic_consume(QUEUE, ship, consumer_tag=name, arguments={"x-consumer-group": "order-shipper"})
            report("ready")
            channel.start_consuming()
        except (pika.exceptions.AMQPConnectionError, pika.exceptions.ChannelWrongStateError):
            time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    role, port, *rest = sys.argv[1:]
    {f.__name__: f for f in (publisher, validator, fulfiller, shipper)}[role](int(port), *rest)
