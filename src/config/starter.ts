/** What `edgebridge init` writes. A line that starts with `#` and two spaces can be uncommented. */
export function starterConfig(host: string, streamKey?: string | false): string {
  const key = streamKey ? `, api_key: "${streamKey}"` : '';
  return `# Save this file and the running gateway applies it. "edgebridge check" finds mistakes first.

# 127.0.0.1 serves this machine alone, and 0.0.0.0 the whole network.
http:
  listen: ${host}:8080 # the console and the API
  stream_listen: ${host}:8081 # streams, for dashboards

# Devices publish here. From the network they need a login: edgebridge user add NAME
broker:
  listen: ${host}:1883

# Keeps every reading on disk, for charts and export.
history: {}

# Other brokers and services. Messages for them wait on disk while they are away.
remotes:
#  central:
#    url: mqtts://central.example.com
#    username: my-site
#    password: \${file:central.password}

flows:
  # Every message, as an event stream. If it has an api_key, readers send that as X-API-Key or ?token=.
  - from: "#"
    to: { stream: /events/all${key} }

# Send readings to the central broker, under this site's name.
#  - from: sensors/#
#    to: { remote: central, topic: "sites/my-site/{subject}" }

# Bring commands back. {#} is what the filter's # matched.
#  - from: { remote: central, topic: "sites/my-site/cmnd/#" }
#    to: { topic: "cmnd/{#}" }

# Pass on only the readings that meet a condition.
#  - from: sensors/temperature/+
#    steps:
#      - where: { field: $.value, operator: lt, value: 2 }
#    to: { topic: "frost/{+1}" }
`;
}
