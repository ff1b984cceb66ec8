# Readings go to an AMQP 1.0 broker through the outbox. Commands go to the device in their `device` property.
# The topics are RabbitMQ 4's addresses of two queues that exist already. RabbitMQ 3 spells them /amq/queue/NAME.
bridge:
  id: amqp10-edge

broker:
  listen: 127.0.0.1:1883

remotes:
  central:
    url: amqp10s://broker.example.com:5671
    username: ${AMQP_USER}
    password: ${AMQP_PASSWORD}

flows:
  - from: sensors/#
    to: { remote: central, topic: /queues/readings }

  - from: { remote: central, topic: /queues/commands }
    to: { topic: "devices/{device}/commands" }
