# Saving this file applies it. A file with a mistake changes nothing: see `sudo edgebridge status`.
# The console is on port 8080. The admin key is in /var/lib/edgebridge/admin.key.

bridge:
  id: edgebridge

# The fastest port for dashboards. The streams are on port 8080 too.
http:
  stream_listen: 0.0.0.0:8081

# Devices need a login. Make one in the console, or with `sudo edgebridge user add NAME`.
broker:
  listen: 0.0.0.0:1883

flows:
  - from: "#"
    to:
      stream: /events/all
      # Made for this machine alone. Readers send it as X-API-Key or ?token=.
      api_key: "@STREAM_KEY@"

# Keeps readings for the console's charts.
history: {}
