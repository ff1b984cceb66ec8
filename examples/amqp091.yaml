# Readings go to a RabbitMQ exchange through the outbox, with their MQTT topic as the routing key.
# Commands from a queue go to the device in their `device` header.
bridge:
  id: amqp091-edge

broker:
  listen: 127.0.0.1:1883

remotes:
  central:
    url: amqps://rabbit.example.com:5671
    username: ${AMQP_USER}
    password: ${AMQP_PASSWORD}

flows:
  - from: sensors/#
    to: { remote: central, exchange: readings, exchange_type: fanout }

  - from: { remote: central, topic: edge-commands, exchange: commands, routing_key: edge }
    to: { topic: "devices/{device}/commands" }
