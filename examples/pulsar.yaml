# Readings go to a Pulsar topic through the outbox. Commands go to the device in their `device` property, and one
# that has a `responseTopic` property is also answered there, as a receipt.
bridge:
  id: pulsar-edge

broker:
  listen: 127.0.0.1:1883

remotes:
  central:
    url: pulsar+wss://pulsar.example.com:8443
    auth_token: ${PULSAR_TOKEN}
    subscription_name: edge
    subscription_type: Failover

flows:
  - from: sensors/#
    to: { remote: central, topic: "persistent://public/default/readings" }

  - from: { remote: central, topic: "persistent://public/default/commands" }
    to: { topic: "devices/{device}/commands" }

  - from: { remote: central, topic: "persistent://public/default/commands" }
    steps:
      - where: { field: header.responseTopic, operator: exists }
    to: { remote: central, topic: "{responseTopic}" }
