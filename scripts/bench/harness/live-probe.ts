// Twenty readers at 200 messages/s until told to stop; then it reports their longest delay. It is a process of its own,
// so that the time which a scenario spends reading a flood does not count as the server's.
import { Publisher } from './publisher.ts';
import { Readers } from './readers.ts';
import { STREAM_PATH } from './subjects.ts';

const [httpPort = 0, mqttPort = 0] = process.argv.slice(2).map(Number);
const readers = await Readers.sse(httpPort, 20, STREAM_PATH);
const publisher = await Publisher.mqtt({ port: mqttPort });
let running = true;
process.once('message', () => {
  running = false;
});
process.send?.('ready');
while (running) await publisher.paced(200, 0.2);
process.send?.(readers.latencies.percentile(100), () => process.exit());
