# Reads a broker that you already have, and serves its readings as a stream.
#   mosquitto_pub -q 1 -t sensors/shed -m '{"value": 4.5}'
#   curl -N http://127.0.0.1:8080/events/sensors
bridge:
  id: mqtt-in

sessions:
  - id: home
    transport: mqtt
    options:
      session: { broker_url: "tcp://localhost:1883", client_id: edgebridge-streams }

receivers:
  - id: sensor-in
    session_id: home
    topics:
      - { topic: "sensors/#", qos: 1 }

senders:
  - id: sensors
    transport: http
    options: { mode: sse, path: /events/sensors }

bindings:
  - { id: to-stream, sender_id: sensors }

routes:
  - { id: show, receiver_id: sensor-in, bindings: [to-stream] }
