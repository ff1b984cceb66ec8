# Readings go to a RabbitMQ exchange through the outbox, with their MQTT topic as the routing key.
# Commands from a queue go to the device in their `device` header.
bridge:
  id: amqp091-edge

broker:
  listen: 127.0.0.1:1883

sessions:
  - id: rabbit
    transport: amqp091
    options:
      session:
        broker_url: amqps://rabbit.example.com:5671
        username: ${AMQP_USER}
        password: ${AMQP_PASSWORD}

receivers:
  - id: sensors
    transport: broker
    topics: [{ topic: "sensors/#", qos: 1 }]
  - id: commands
    session_id: rabbit
    topics:
      - topic: edge-commands
        options:
          subscription: { exchange: commands, routing_key: edge }

senders:
  - id: central
    session_id: rabbit
    options:
      sender: { exchange: readings }
      publisher: { exchange_type: fanout }
  - { id: devices, transport: broker }

bindings:
  - { id: to-central, sender_id: central, address: "{subject}" }
  - { id: to-device, sender_id: devices, address: "devices/{device}/commands" }

routes:
  - { id: up, receiver_id: sensors, bindings: [to-central] }
  - { id: down, receiver_id: commands, bindings: [to-device] }
