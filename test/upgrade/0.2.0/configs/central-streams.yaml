# One of any number of gateways that each stream every site's readings from the central broker.
#   NODE=a edgebridge run --config examples/central-streams.yaml
bridge:
  id: central-streams

sessions:
  - id: central
    transport: mqtt
    options:
      session: { broker_url: "tcp://central.lan:1883", client_id: "streams-${NODE}" }

receivers:
  - id: sites-in
    session_id: central
    topics:
      - { topic: "sites/#", qos: 1 }

senders:
  - id: sites
    transport: http
    options: { mode: sse, path: /events/sites }

bindings:
  - { id: to-stream, sender_id: sites }

routes:
  - { id: show, receiver_id: sites-in, bindings: [to-stream] }
