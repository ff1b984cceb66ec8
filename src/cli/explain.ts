import { type Command, InvalidArgumentError, Option } from 'commander';
import { printable } from '../core/display.ts';
import { Message, type QoS } from '../core/message.ts';
import { explain, type RouteExplanation } from '../pipeline/explain.ts';
import { loadWithoutSecrets } from './config-file.ts';
import { JSON_FLAG, print } from './output.ts';

interface Options {
  config: string;
  topic: string;
  payload?: string;
  header?: [string, string][];
  qos: string;
  retained?: boolean;
  json?: boolean;
}

function addHeader(text: string, headers: [string, string][] = []): [string, string][] {
  const split = text.indexOf('=');
  if (split < 1) throw new InvalidArgumentError('expected NAME=VALUE');
  return [...headers, [text.slice(0, split), text.slice(split + 1)]];
}

function render({ route_id, reason, received, rules, deliveries }: RouteExplanation): string[] {
  return [
    `route ${route_id}: ${received ? reason : `not reached: ${reason}`}`,
    ...rules.map((rule) => `  ${rule.chosen ? '*' : ' '} rule ${rule.rule} (${rule.binding_id}): ${rule.reason}`),
    ...deliveries.map(({ binding_id, sender_id, transport, address, through_outbox, problem }) => {
      const where = problem ? `rejected: ${problem}` : `${transport} ${address}`.trim();
      return `  -> ${sender_id} by ${binding_id} (${where}${through_outbox ? ', through its outbox' : ''})`;
    }),
  ];
}

export function register(program: Command): void {
  program
    .command('explain')
    .description('show which rule and senders would take a message, and why the others would not')
    .requiredOption('--topic <topic>', 'the topic of the message')
    .option('--payload <text>', 'its payload')
    .option('--header <name=value>', 'one of its headers (repeatable)', addHeader)
    .addOption(new Option('--qos <qos>', 'its QoS').choices(['0', '1', '2']).default('1'))
    .option('--retained', 'it is retained')
    .option('--config <file>', 'the config file', 'bridge.yaml')
    .option(...JSON_FLAG)
    .action(async (options: Options) => {
      const message = new Message({
        subject: options.topic,
        payload: Buffer.from(options.payload ?? ''),
        headers: Object.fromEntries(options.header ?? []),
        qos: Number(options.qos) as QoS,
        retained: options.retained,
      });
      const routes = explain((await loadWithoutSecrets(options.config)).routing, message);
      print(options, { routes }, () => routes.flatMap(render).map(printable).join('\n') || 'the config has no routes');
    });
}
