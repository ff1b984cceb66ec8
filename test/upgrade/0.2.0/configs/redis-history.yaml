# Keeps a week of each sensor's readings in Redis, and answers queries about them.
#   export HISTORY_KEY=$(openssl rand -hex 16)
#   edgebridge run --config examples/redis-history.yaml
#   curl -H "X-API-Key: $HISTORY_KEY" 'http://127.0.0.1:8080/api/v1/history/readings?subject=sensors/shed&since=1h'
bridge:
  id: redis-history

broker:
  listen: 127.0.0.1:1883

receivers:
  - id: sensor-in
    transport: broker
    topics:
      - { topic: "sensors/#" }

senders:
  - id: readings
    transport: redis
    options:
      address: localhost:6379
      encode: JSON
      max_age: 7d
      api_key: ${HISTORY_KEY}

bindings:
  - { id: to-redis, sender_id: readings }

routes:
  - { id: record, receiver_id: sensor-in, bindings: [to-redis] }
