# yaml-language-server: $schema=docs/bridge.schema.json
# Sensors publish to the embedded broker; rules sort their readings into three event streams.
# Save this file and the running gateway applies it. Every key is in docs/reference.md.
bridge:
  id: edgebridge
  state_dir: ./state

http:
  listen: 127.0.0.1:8080

broker:
  listen: 127.0.0.1:1883

receivers:
  - id: sensor-in
    transport: broker
    topics:
      - { topic: "sensors/#", qos: 1 }

senders:
  - id: sse-temperature
    transport: http
    options: { mode: sse, path: /events/temperature }
  - id: sse-humidity
    transport: http
    options: { mode: sse, path: /events/humidity }
  - id: sse-other
    transport: http
    options: { mode: sse, path: /events/other }

bindings:
  - { id: to-temperature, sender_id: sse-temperature }
  - { id: to-humidity, sender_id: sse-humidity }
  - { id: to-other, sender_id: sse-other }

routes:
  - id: sse-dispatch
    receiver_id: sensor-in
    bindings: [to-temperature, to-humidity, to-other]
    resolver:
      type: rules
      default_binding: to-other
      rules:
        - binding_id: to-temperature
          match:
            - { field: subject, operator: prefix, value: sensors/temperature/ }
        - binding_id: to-humidity
          match:
            - { field: subject, operator: prefix, value: sensors/humidity/ }
