# One durable queue, read by three consumer groups over three protocols.
#   edgebridge run --config examples/order-pipeline.yaml
#   node examples/order-pipeline.mjs
bridge:
  id: order-pipeline

broker:
  listen: 127.0.0.1:1883
  amqp10_listen: 127.0.0.1:5672
  amqp091_listen: 127.0.0.1:5682

queues:
  declare:
    # Declared groups miss nothing, however late their first consumer connects.
    - name: tasks/orders
      groups: [order-validators, order-fulfillment, order-shipper]
