# One of several gateways that split the central broker's feed between them, and write it to one Redis.
#   NODE=a edgebridge run --config examples/central-archive.yaml
bridge:
  id: central-archive

sessions:
  - id: central
    transport: mqtt
    options:
      session: { broker_url: "tcp://central.lan:1883", client_id: "archive-${NODE}" }

receivers:
  - id: sites-in
    session_id: central
    topics:
      - { topic: "$share/archive/sites/#", qos: 1 }

senders:
  - id: history
    transport: redis
    options: { address: "redis.lan:6379", encode: JSON }

bindings:
  - { id: to-history, sender_id: history }

routes:
  - { id: archive, receiver_id: sites-in, bindings: [to-history] }
