# An edge box. Readings wait on disk until a central broker has them, and commands come back the other way.
#   SITE=north edgebridge run --config examples/mqtt-uplink.yaml
bridge:
  id: mqtt-uplink

broker:
  listen: 127.0.0.1:1883

remotes:
  central:
    url: tcp://central.lan:1883
    client_id: edge-${SITE}
    will: { topic: "status/${SITE}", payload: offline, qos: 1 }

flows:
  - from: sensors/#
    to: { remote: central, topic: "sites/${SITE}/{subject}" }

  - from: { remote: central, topic: "commands/${SITE}/#" }
    to: { topic: "{subject}" }
