# Saving this file applies it. A file with a mistake changes nothing: see `sudo edgebridge status`.
# The console and the streams are on port 8080. The admin key is in /var/lib/edgebridge/admin.key.

bridge:
  id: edgebridge

# Devices need a login. Make one in the console, or with `sudo edgebridge user add NAME`.
broker:
  listen: 0.0.0.0:1883

receivers:
  - id: devices
    transport: broker
    topics:
      - { topic: "#", qos: 1 }

senders:
  - id: all
    transport: http
    options:
      mode: sse
      path: /events/all
      # Made for this machine alone. Readers send it as X-API-Key or ?token=.
      api_key: "the-key-made-at-install"

bindings:
  - { id: to-all, sender_id: all }

routes:
  - id: devices-to-all
    receiver_id: devices
    bindings: [to-all]
