# yaml-language-server: $schema=docs/bridge.schema.json
# Sensors publish to the embedded broker, and flows sort their readings into three event streams.
# Save this file and the running gateway applies it. docs/flows.md shows what else a flow can do.
bridge:
  id: edgebridge
  state_dir: ./state

http:
  listen: 127.0.0.1:8080
  stream_listen: 127.0.0.1:8081

broker:
  listen: 127.0.0.1:1883

flows:
  - from: sensors/temperature/#
    to: { stream: /events/temperature }

  - from: sensors/humidity/#
    to: { stream: /events/humidity }

  - from: sensors/#
    except: [sensors/temperature/#, sensors/humidity/#]
    to: { stream: /events/other }

# Keeps every reading on disk, for charts and export.
history: {}
