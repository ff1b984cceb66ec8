# Readings go to an AMQP 1.0 broker through the outbox. Commands go to the device in their `device` property.
# The addresses are RabbitMQ's spelling of two queues that exist already.
bridge:
  id: amqp10-edge

broker:
  listen: 127.0.0.1:1883

sessions:
  - id: amqp
    transport: amqp10
    options:
      session:
        address: amqps://broker.example.com:5671
        username: ${AMQP_USER}
        password: ${AMQP_PASSWORD}

receivers:
  - id: sensors
    transport: broker
    topics: [{ topic: "sensors/#", qos: 1 }]
  - id: commands
    session_id: amqp
    options:
      receiver: { address: /amq/queue/commands }

senders:
  - id: central
    session_id: amqp
    options:
      sender: { address: /amq/queue/readings }
  - { id: devices, transport: broker }

bindings:
  - { id: to-central, sender_id: central }
  - { id: to-device, sender_id: devices, address: "devices/{device}/commands" }

routes:
  - { id: up, receiver_id: sensors, bindings: [to-central] }
  - { id: down, receiver_id: commands, bindings: [to-device] }
