# Readings go to an SQS queue through the outbox. Commands from another queue go to the device in their `device` attribute.
# The AWS login comes from the usual places, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
bridge:
  id: sqs-edge

broker:
  listen: 127.0.0.1:1883

remotes:
  central: { url: "https://sqs.eu-west-1.amazonaws.com/123456789012/readings" }
  commands: { url: "https://sqs.eu-west-1.amazonaws.com/123456789012/commands" }

flows:
  - from: sensors/#
    to: { remote: central }

  - from: { remote: commands }
    to: { topic: "devices/{device}/commands" }
