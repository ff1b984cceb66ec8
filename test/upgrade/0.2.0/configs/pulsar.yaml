# Readings go to a Pulsar topic through the outbox. Commands go to the device in their `device` property, and one
# that has a `responseTopic` property is also answered there, as a receipt.
bridge:
  id: pulsar-edge

broker:
  listen: 127.0.0.1:1883

receivers:
  - id: sensors
    transport: broker
    topics: [{ topic: "sensors/#", qos: 1 }]
  - id: commands
    transport: pulsar
    options:
      server: wss://pulsar.example.com:8443
      auth_token: ${PULSAR_TOKEN}
      subscription_name: edge
      subscription_type: Failover
    topics: [{ topic: "persistent://public/default/commands" }]

senders:
  - id: central
    transport: pulsar
    options:
      server: wss://pulsar.example.com:8443
      auth_token: ${PULSAR_TOKEN}
  - { id: devices, transport: broker }

bindings:
  - { id: to-central, sender_id: central, address: "persistent://public/default/readings" }
  - { id: to-device, sender_id: devices, address: "devices/{device}/commands" }
  - { id: reply, sender_id: central, address: "{responseTopic}" }

routes:
  - { id: up, receiver_id: sensors, bindings: [to-central] }
  - { id: down, receiver_id: commands, bindings: [to-device] }
  - id: receipts
    receiver_id: commands
    bindings: [reply]
    resolver:
      type: rules
      rules:
        - binding_id: reply
          match: [{ field: header.responseTopic, operator: exists }]
    # A command that asks for no receipt matches no rule, and is no dead letter.
    policy: { on_permanent_failure: drop }
