# yaml-language-server: $schema=../docs/bridge.schema.json
# A pattern-matching publish/subscribe hub on one path: POST publishes any JSON value, and GET subscribes.
#
#   edgebridge run --config examples/jsonhub.yaml
#   curl -N -G http://localhost:9977/hub --data-urlencode 'q={"age": {"__match__": "greater-than", "value": 21}}'
#   curl http://localhost:9977/hub -d '{"name": "Ada", "age": 36}'
#
# Add group=NAME to the GET to share the messages among workers. The patterns are in docs/patterns.md.
# To serve other machines, change `listen` and give the receiver and the sender an api_key each.
bridge:
  id: jsonhub

http:
  listen: 127.0.0.1:9977

receivers:
  - id: hub
    transport: http
    options: { path: /hub, format: raw }

senders:
  - id: subscribers
    transport: http
    options: { path: /hub }

bindings:
  - { id: to-subscribers, sender_id: subscribers }

routes:
  - { id: publish, receiver_id: hub, bindings: [to-subscribers] }
