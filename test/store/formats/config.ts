/** The config that each stored sample was made under. `uplink` is a broker's port: nothing listened there at the time. */
export function sampleConfig(uplink: number) {
  return {
    broker: {},
    queues: { declare: [{ name: 'jobs', groups: ['workers'] }] },
    sessions: [
      {
        id: 'central',
        transport: 'mqtt',
        options: { session: { broker_url: `tcp://127.0.0.1:${uplink}`, client_id: 'edge' } },
      },
    ],
    receivers: [{ id: 'in', transport: 'broker', topics: [{ topic: 'sensors/#' }] }],
    senders: [{ id: 'uplink', session_id: 'central' }],
    bindings: [{ id: 'up', sender_id: 'uplink', address: 'site/{subject}' }],
    routes: [
      {
        id: 'route',
        receiver_id: 'in',
        bindings: ['up'],
        resolver: {
          type: 'rules',
          rules: [{ binding_id: 'up', match: [{ field: 'subject', operator: 'eq', value: 'sensors/up' }] }],
        },
      },
    ],
  };
}
