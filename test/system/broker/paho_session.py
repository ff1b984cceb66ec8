"""Leaves a persistent session, publishes to it, returns, and prints what arrived as JSON."""
import json
import queue
import sys

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

port, transport = int(sys.argv[1]), sys.argv[2]


def connect(name):
    events = queue.Queue()
    client = mqtt.Client(client_id=f"{name}-{transport}", protocol=mqtt.MQTTv5, transport=transport)
    client.on_connect = lambda _client, _data, flags, _code, _properties: events.put(flags["session present"])
    client.on_subscribe = lambda *_: events.put("subscribed")
    client.on_message = lambda _client, _data, message: events.put(message)
    properties = Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval = 60
    properties.ReceiveMaximum = 2
    client.connect("127.0.0.1", port, clean_start=False, properties=properties)
    client.loop_start()
    return client, events, events.get(timeout=30)


subscriber, events, _ = connect("subscriber")
subscriber.subscribe(f"$share/group/{transport}/#", qos=2)
events.get(timeout=30)
subscriber.disconnect()
subscriber.loop_stop()

publisher, _, _ = connect("publisher")
properties = Properties(PacketTypes.PUBLISH)
properties.UserProperty = [("b", "1"), ("a", ""), ("b", "2")]
for n in range(6):
    publisher.publish(f"{transport}/n", str(n), qos=1 + n % 2, properties=properties).wait_for_publish()

_, events, present = connect("subscriber")
messages = [events.get(timeout=30) for _ in range(6)]
print(json.dumps({
    "present": present,
    "messages": sorted([message.payload.decode(), message.qos] for message in messages),
    "properties": messages[0].properties.UserProperty,
}))
