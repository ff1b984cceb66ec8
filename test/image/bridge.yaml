# The box reads its own broker as if it were another machine's, by a name that only mDNS knows.
bridge:
  id: shed

broker:
  listen: 0.0.0.0:1883

sessions:
  - id: by-name
    transport: mqtt
    options:
      session:
        broker_url: tcp://mqtt.iot.local:1883
        client_id: by-name
        username: sensor
        password: sensor-password-0123
        allow_plaintext_credentials: true

receivers:
  - id: sensor-in
    session_id: by-name
    topics:
      - { topic: "sensors/#", qos: 1 }

senders:
  - id: temperature
    transport: http
    options: { mode: sse, path: /events/temperature }

bindings:
  - { id: to-temperature, sender_id: temperature }

routes:
  - { id: show, receiver_id: sensor-in, bindings: [to-temperature] }
