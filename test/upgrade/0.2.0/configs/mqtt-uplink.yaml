# An edge box. Readings wait on disk until a central broker has them, and commands come back the other way.
#   SITE=north edgebridge run --config examples/mqtt-uplink.yaml
bridge:
  id: mqtt-uplink

broker:
  listen: 127.0.0.1:1883

sessions:
  - id: central
    transport: mqtt
    options:
      session:
        broker_url: tcp://central.lan:1883
        client_id: edge-${SITE}
        no_local: true
        will: { topic: "status/${SITE}", payload: offline, qos: 1 }

receivers:
  - id: readings
    transport: broker
    topics:
      - { topic: "sensors/#" }
  - id: commands
    session_id: central
    topics:
      - { topic: "commands/${SITE}/#", qos: 1 }

senders:
  - { id: uplink, session_id: central }
  - { id: devices, transport: broker }

bindings:
  - { id: to-central, sender_id: uplink, address: "sites/${SITE}/{subject}" }
  - { id: to-devices, sender_id: devices, address: "{subject}" }

routes:
  - { id: up, receiver_id: readings, bindings: [to-central] }
  - { id: down, receiver_id: commands, bindings: [to-devices] }
