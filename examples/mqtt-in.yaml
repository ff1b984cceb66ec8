# Reads a broker that you already have, and serves its readings as a stream.
#   mosquitto_pub -q 1 -t sensors/shed -m '{"value": 4.5}'
#   curl -N http://127.0.0.1:8080/events/sensors
bridge:
  id: mqtt-in

remotes:
  home: { url: "tcp://localhost:1883" }

flows:
  - from: { remote: home, topic: "sensors/#" }
    to: { stream: /events/sensors }
