# One of any number of gateways that each stream every site's readings from the central broker.
#   NODE=a edgebridge run --config examples/central-streams.yaml
bridge:
  id: central-streams

remotes:
  central: { url: "tcp://central.lan:1883", client_id: "streams-${NODE}" }

flows:
  - from: { remote: central, topic: "sites/#" }
    to: { stream: /events/sites }
