# Readings go to an SQS queue through the outbox. Commands from another queue go to the device in their `device` attribute.
# The AWS login comes from the usual places, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
bridge:
  id: sqs-edge

broker:
  listen: 127.0.0.1:1883

receivers:
  - id: sensors
    transport: broker
    topics: [{ topic: "sensors/#", qos: 1 }]
  - id: commands
    transport: sqs
    options:
      queue_url: https://sqs.eu-west-1.amazonaws.com/123456789012/commands

senders:
  - id: central
    transport: sqs
    options:
      queue_url: https://sqs.eu-west-1.amazonaws.com/123456789012/readings
  - { id: devices, transport: broker }

bindings:
  - { id: to-central, sender_id: central }
  - { id: to-device, sender_id: devices, address: "devices/{device}/commands" }

routes:
  - { id: up, receiver_id: sensors, bindings: [to-central] }
  - { id: down, receiver_id: commands, bindings: [to-device] }
